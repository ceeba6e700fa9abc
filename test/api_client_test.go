package test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"
)

const (
	apiToken  = "a+test/token&="
	apiConfig = "admin: {token: '" + apiToken + "'}\n"
)

// apiClient calls a host's API, and holds each exchange to the OpenAPI file.
type apiClient struct {
	t         *testing.T
	base      string
	doc       *openapi3.T
	router    routers.Router
	succeeded set // of operation ids
}

func newAPIClient(h *host) *apiClient {
	t := h.w.t
	t.Helper()
	h.get("/healthz")
	doc, err := openapi3.NewLoader().LoadFromFile(filepath.Join(repository, "internal/admin/openapi.yaml"))
	must(t, err)
	for _, schema := range doc.Components.Schemas {
		schema.Value.AdditionalProperties.Has = new(false) // clients are told to expect more, but tests are not
	}
	router, err := gorillamux.NewRouter(doc)
	must(t, err)
	return &apiClient{t, "http://" + h.addr, doc, router, set{}}
}

// send makes a request such as "GET /v1/status", and wants that status. Headers are names and values in turn.
func (c *apiClient) send(status int, request, body string, headers ...string) string {
	t := c.t
	t.Helper()
	method, target, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(t.Context(), method, c.base+target, strings.NewReader(body))
	must(t, err)
	r.Header.Set("Authorization", "Bearer "+apiToken)
	r.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	route, parameters, err := c.router.FindRoute(r)
	must(t, err)
	input := &openapi3filter.RequestValidationInput{Request: r, Route: route, PathParams: parameters, Options: &openapi3filter.Options{
		AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, IncludeResponseStatus: true, SkipSettingDefaults: true,
	}}
	if status < http.StatusBadRequest {
		must(t, openapi3filter.ValidateRequest(t.Context(), input))
		c.succeeded.add(route.Operation.OperationID)
	}

	response, err := (&http.Client{Timeout: patience}).Do(r)
	must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(t, err)
	if response.StatusCode != status {
		t.Fatalf("%s: got %d %s, want %d", request, response.StatusCode, answer, status)
	}
	must(t, openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Status: status, Header: response.Header, Body: io.NopCloser(bytes.NewReader(answer)), Options: input.Options,
	}))
	return string(answer)
}

// want makes a request with no body, whose answer must have that status and contain each part.
func (c *apiClient) want(status int, request string, parts ...string) string {
	c.t.Helper()
	answer := c.send(status, request, "")
	for _, part := range parts {
		if !strings.Contains(answer, part) {
			c.t.Errorf("%s: %s is not in %.2000s", request, part, answer)
		}
	}
	return answer
}

// awaitStatus polls until the status contains a part.
func (c *apiClient) awaitStatus(part string) {
	c.t.Helper()
	const path = "/v1/status"
	eventually(c.t, path+" has "+part, func() bool { return strings.Contains(c.want(http.StatusOK, "GET "+path), part) })
}

type apiJob struct {
	ID, State, EndedAt string
	Seen, Total        int
	Letters            struct{ Matched, Removed int }
	Rows               struct{ Matched, Changed int }
}

func (c *apiClient) job(status int, request string) (j apiJob) {
	c.t.Helper()
	must(c.t, json.Unmarshal([]byte(c.want(status, request)), &j))
	return j
}

func (c *apiClient) awaitJob(j apiJob) apiJob {
	c.t.Helper()
	eventually(c.t, "the job ends", func() bool {
		j = c.job(http.StatusOK, "GET /v1/jobs/"+j.ID)
		return j.EndedAt != ""
	})
	return j
}

// change starts a job, and returns it when it has ended.
func (c *apiClient) change(target string) apiJob {
	c.t.Helper()
	return c.awaitJob(c.job(http.StatusAccepted, "POST "+target))
}
