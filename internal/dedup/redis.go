package dedup

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/kzhost/kzhost/internal/config"
)

// A message has one key, which holds its claim's token or "done", and expires by
// itself. In each script ARGV[i] is the token for KEYS[i], and times in
// milliseconds follow. Each returns a number for each key.
const (
	claimLua = `
local answers, ttl, takeOverBelow = {}, ARGV[#KEYS + 1], tonumber(ARGV[#KEYS + 2])
for i, key in ipairs(KEYS) do
	if redis.call('SET', key, ARGV[i], 'NX', 'PX', ttl) then answers[i] = 0
	elseif redis.call('GET', key) == 'done' then answers[i] = 1
	elseif redis.call('PTTL', key) < takeOverBelow then redis.call('SET', key, ARGV[i], 'PX', ttl); answers[i] = 0
	else answers[i] = 2 end
end
return answers`

	// An expiry of 0 deletes the key, so this script releases too.
	expireLua = `
local answers = {}
for i, key in ipairs(KEYS) do
	answers[i] = redis.call('GET', key) == ARGV[i] and redis.call('PEXPIRE', key, ARGV[#ARGV]) or 0
end
return answers`

	completeLua = `
for _, key in ipairs(KEYS) do redis.call('SET', key, 'done', 'PX', ARGV[#ARGV]) end
return {}`
)

// afterlife is how long a claim's key outlives its lease, so that an expired
// claim can be told from none.
const afterlife = 24 * time.Hour

type redisBackend struct {
	client    *redis.Client
	prefix    string
	retention time.Duration
}

// OpenRedis returns a client that connects when it is first used.
func OpenRedis(address config.Secret) (*redis.Client, error) {
	opts, err := redis.ParseURL(address.Reveal())
	if err != nil {
		return nil, errors.New("dedup.url is not a Redis URL such as redis://host:6379/0") // err would quote the password
	}
	opts.ContextTimeoutEnabled = true
	opts.MaxRetries = -1 // a repeated claim would find itself and answer busy
	return redis.NewClient(opts), nil
}

// Redis returns the backend for a queue on a Redis or Valkey server.
func Redis(client *redis.Client, q config.Queue) Backend {
	return &redisBackend{client: client, prefix: "kzhost:" + url.QueryEscape(q.Consumer) + ":", retention: q.Dedup.Retention}
}

func (r *redisBackend) key(id string) string { return r.prefix + id }

func (r *redisBackend) claim(ctx context.Context, leases []lease, d time.Duration, takeOver bool) ([]error, error) {
	var takeOverBelow time.Duration
	if takeOver {
		takeOverBelow = afterlife
	}
	codes, err := r.eval(ctx, claimLua, leases, d+afterlife, takeOverBelow)
	answers := make([]error, len(codes))
	for i, code := range codes {
		answers[i] = [...]error{nil, ErrDone, ErrBusy}[code]
	}
	return answers, err
}

func (r *redisBackend) renew(ctx context.Context, leases []lease, d time.Duration) ([]string, error) {
	// A server that is full or a replica runs a script that adds no key, and would pass for healthy.
	// The probe writes the key of the empty id: no message has it, and it is inside the prefix that a user may be limited to.
	if _, err := r.eval(ctx, completeLua, []lease{{key: r.key("")}}, time.Second); err != nil {
		return nil, err
	}
	codes, err := r.eval(ctx, expireLua, leases, d+afterlife)
	var renewed []string
	for i, code := range codes {
		if code == 1 {
			renewed = append(renewed, leases[i].key)
		}
	}
	return renewed, err
}

func (r *redisBackend) complete(ctx context.Context, leases []lease) ([]error, error) {
	_, err := r.eval(ctx, completeLua, leases, max(r.retention, time.Millisecond))
	return make([]error, len(leases)), err
}

func (r *redisBackend) release(ctx context.Context, leases []lease) error {
	_, err := r.eval(ctx, expireLua, leases, 0)
	return err
}

func (*redisBackend) purge(context.Context) (int64, error) { return 0, nil }

func (r *redisBackend) eval(ctx context.Context, script string, leases []lease, times ...time.Duration) ([]int64, error) {
	var keys []string
	var args []any
	for _, l := range leases {
		keys, args = append(keys, l.key), append(args, l.token)
	}
	for _, d := range times {
		args = append(args, d.Milliseconds())
	}
	codes, err := r.client.Eval(ctx, script, keys, args...).Int64Slice()
	if err != nil {
		return nil, fmt.Errorf("redis at %s: %w", r.client.Options().Addr, err)
	}
	return codes, nil
}

// PingRedis checks that a queue's server takes writes.
func PingRedis(ctx context.Context, q config.Queue) error {
	client, err := OpenRedis(q.Dedup.URL)
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = Redis(client, q).renew(ctx, nil, 0)
	return err
}
