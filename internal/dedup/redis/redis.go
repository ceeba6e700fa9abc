// Package redis keeps dedup records on a Redis or Valkey server. Each request is one script, so it
// is atomic, and it touches no key outside its consumer's prefix.
package redis

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/sqldb"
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

// linger is how long a claim's key outlives its lease, so that an expired
// claim can be told from none.
const linger = 24 * time.Hour

// Client is a pool of connections to one server.
type Client = redis.Client

type store struct {
	client    *Client
	prefix    string
	retention time.Duration
}

// Open returns a client that connects when it is first used.
func Open(address config.Secret) (*Client, error) {
	opts, err := redis.ParseURL(address.Reveal())
	if err != nil {
		return nil, errors.New("dedup.url is not a Redis URL such as redis://host:6379/0") // err would quote the password
	}
	opts.ContextTimeoutEnabled = true
	opts.MaxRetries = -1 // a repeated claim would find itself and answer busy
	return redis.NewClient(opts), nil
}

// New returns the store for a queue on a Redis or Valkey server.
func New(client *Client, q config.Queue) dedup.Store {
	return &store{client: client, prefix: "kzhost:" + url.QueryEscape(q.Consumer) + ":", retention: q.Dedup.Retention}
}

func (r *store) Key(id string) string { return r.prefix + id }

func (r *store) Claim(ctx context.Context, leases []dedup.Lease, d time.Duration, takeOver bool) ([]error, error) {
	var takeOverBelow time.Duration
	if takeOver {
		takeOverBelow = linger
	}
	codes, err := r.eval(ctx, claimLua, leases, d+linger, takeOverBelow)
	answers := make([]error, len(codes))
	for i, code := range codes {
		answers[i] = [...]error{nil, dedup.ErrDone, dedup.ErrBusy}[code]
	}
	return answers, err
}

func (r *store) Renew(ctx context.Context, leases []dedup.Lease, d time.Duration) ([]string, error) {
	// A server that is full or a replica runs a script that adds no key, and would pass for healthy.
	// The probe writes the key of the empty id: no message has it, and it is inside the prefix that a user may be limited to.
	if _, err := r.eval(ctx, completeLua, []dedup.Lease{{Key: r.Key("")}}, time.Second); err != nil {
		return nil, err
	}
	codes, err := r.eval(ctx, expireLua, leases, d+linger)
	var renewed []string
	for i, code := range codes {
		if code == 1 {
			renewed = append(renewed, leases[i].Key)
		}
	}
	return renewed, err
}

func (r *store) Complete(ctx context.Context, leases []dedup.Lease) (map[string]error, error) {
	_, err := r.eval(ctx, completeLua, leases, max(r.retention, time.Millisecond))
	return nil, err
}

func (r *store) Release(ctx context.Context, leases []dedup.Lease) error {
	_, err := r.eval(ctx, expireLua, leases, 0)
	return err
}

func (*store) Classify(err error) sqldb.Class {
	if sqldb.IsUnreachable(err) {
		return sqldb.Unavailable
	}
	return sqldb.Unknown
}

// Purge has nothing to do, since keys expire by themselves.
func (*store) Purge(context.Context) (int64, error) { return 0, nil }

func (r *store) eval(ctx context.Context, script string, leases []dedup.Lease, times ...time.Duration) ([]int64, error) {
	var keys []string
	var args []any
	for _, l := range leases {
		keys, args = append(keys, l.Key), append(args, l.Token)
	}
	for _, d := range times {
		args = append(args, d.Milliseconds())
	}
	codes, err := r.client.Eval(ctx, script, keys, args...).Int64Slice()
	if redis.IsLoadingError(err) || redis.IsReadOnlyError(err) || redis.IsMasterDownError(err) || redis.IsOOMError(err) ||
		redis.IsMaxClientsError(err) || errors.Is(err, redis.ErrPoolTimeout) {
		err = sqldb.Unreachable(err)
	}
	if err != nil {
		return nil, fmt.Errorf("redis at %s: %w", r.client.Options().Addr, err)
	}
	return codes, nil
}

// Ping checks that a queue's server takes writes.
func Ping(ctx context.Context, q config.Queue) error {
	client, err := Open(q.Dedup.URL)
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = New(client, q).Renew(ctx, nil, 0)
	return err
}

// lookLua answers with two numbers for each key: 1 if it is done, and the time that it has left.
const lookLua = `
local answers = {}
for i, key in ipairs(KEYS) do
	answers[2 * i - 1] = redis.call('GET', key) == 'done' and 1 or 0
	answers[2 * i] = redis.call('PTTL', key)
end
return answers`

const forgetLua = `
for _, key in ipairs(KEYS) do
	if redis.call('GET', key) == 'done' then redis.call('DEL', key) end
end
return {}`

// Records returns a queue's records on a Redis or Valkey server. That keeps no
// time but a key's expiry, so DoneAt is off by any later change of the retention.
func Records(client *Client, q config.Queue) dedup.Records {
	return New(client, q).(*store)
}

func (r *store) Look(ctx context.Context, ids []string) ([]dedup.Record, error) {
	answers, err := r.eval(ctx, lookLua, r.leasesFor(ids))
	if err != nil {
		return nil, fmt.Errorf("look up done records: %w", err)
	}
	var records []dedup.Record
	for answer := range slices.Chunk(answers, 2) {
		left := time.Duration(answer[1]) * time.Millisecond
		record := dedup.Record{Claimed: left > linger}
		if answer[0] == 1 {
			record = dedup.Record{Done: true, DoneAt: time.Now().Add(min(left-r.retention, 0))}
		}
		records = append(records, record)
	}
	return records, nil
}

func (r *store) Forget(ctx context.Context, ids []string) error {
	_, err := r.eval(ctx, forgetLua, r.leasesFor(ids))
	return err
}

func (r *store) leasesFor(ids []string) []dedup.Lease {
	leases := make([]dedup.Lease, len(ids))
	for i, key := range dedup.Keys(r, ids) {
		leases[i].Key = key
	}
	return leases
}
