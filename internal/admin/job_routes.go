package admin

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/kzhost/kzhost/internal/message"
)

// beginTime is how long a request waits to see its job begin.
const beginTime = 10 * time.Second

// shown returns what the caller saw and means to change, from the body of its request.
// That is nil only if there is no body: an empty array changes nothing.
func shown[T any](r *request, what string, valid func(T) bool) (items []T, err error) {
	body, err := readBody(http.MaxBytesReader(r.w, r.Body, message.MaxBody))
	if len(body) > 0 && (json.Unmarshal(body, &items) != nil || items == nil || slices.ContainsFunc(items, func(item T) bool { return !valid(item) })) {
		r.query.refuse("body", "invalid", "must be empty, or an array of "+what+"; give the parameters in the query string")
	}
	return items, err
}

// startJob answers 202 with a job that has begun. If the job fails before it has
// looked at anything, it is not listed, and the request is answered with its error.
func (s *Server) startJob(r *request, j job, w work) error {
	if err := r.query.err(); err != nil {
		return err
	}
	j.ID, j.unlisted = r.id, true
	begun, err := s.jobs.start(&j, w)
	if err != nil {
		return err
	}
	select {
	case <-begun:
	case <-time.After(beginTime):
	case <-r.Context().Done():
	}
	now, err := s.jobs.get(r.id, false)
	if err != nil {
		return err
	}
	if now.State == jobFailed && now.Seen == 0 && now.changed() == 0 {
		s.jobs.forget(now.ID)
		return new(*now.Error)
	}
	s.jobs.announce(&j)
	r.w.Header().Set("Location", "/v1/jobs/"+now.ID)
	return r.answer(http.StatusAccepted, now)
}

type jobList struct {
	Jobs []job `json:"jobs"`
}

func (s *Server) listJobs(r *request) error {
	return r.answer(http.StatusOK, jobList{s.jobs.list()})
}

func (s *Server) showJob(r *request) error { return s.answerJob(r, false) }

func (s *Server) stopJob(r *request) error { return s.answerJob(r, true) }

func (s *Server) answerJob(r *request, stop bool) error {
	j, err := s.jobs.get(r.PathValue("job"), stop)
	if err != nil {
		return err
	}
	return r.answer(http.StatusOK, j)
}
