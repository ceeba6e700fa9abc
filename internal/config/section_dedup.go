package config

import (
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// Dedup says where handled messages are recorded.
type Dedup struct {
	Store     Store
	Table     TableName
	Retention time.Duration
	URL       Secret // of the redis store
}

// Store is a kind of dedup store.
type Store string

// The dedup stores.
const (
	StorePostgres Store = "postgres"
	StoreRedis    Store = "redis"
	StoreMemory   Store = "memory"
	StoreNone     Store = "none"
)

func (s *Store) parse(text string) error {
	const jdbc = "jdbc" // the Spring kit's word
	err := choose(s, text, string(StorePostgres), jdbc, string(StoreRedis), string(StoreMemory), string(StoreNone))
	if *s == jdbc {
		*s = StorePostgres
	}
	return err
}

type dedupSection struct {
	Store     setting[Store]     `key:"store" default:"postgres"`
	Table     setting[TableName] `key:"table" default:"processed_messages"`
	Retention setting[duration]  `key:"retention" default:"7d" min:"1s"`
	URL       setting[redisURL]  `key:"url" stand-in:"redis://unused.invalid?client_name="`
}

// check refuses a store that has no server to keep its records in.
func (d dedupSection) check(database databaseSection, p *problems) {
	switch store := d.Store; {
	case store.bad:
	case store.value == StorePostgres && !database.URL.given:
		p.addf(store.at, "the postgres store needs database.url; set that, or set dedup.store to redis, memory or none")
	case store.value == StoreRedis && !d.URL.given:
		p.addf(store.at, "the redis store needs dedup.url")
	}
}

// checkRetentions finds queues that share dedup records, where the purge for
// the shorter retention would remove what the longer one still needs.
func checkRetentions(queues []setting[queueEntry], p *problems) {
	type records struct {
		consumer string
		store    Store
		table    TableName
		url      redisURL
	}
	first := map[records]*setting[queueEntry]{}
	for i := range queues {
		q, dedup := &queues[i].value, &queues[i].value.Dedup
		if !q.consumed() || q.Name.bad || dedup.Store.bad || dedup.Retention.bad || dedup.Store.value == StoreNone {
			continue
		}
		key := records{consumer: q.consumer(), store: dedup.Store.value}
		if key.store == StorePostgres {
			key.table = dedup.Table.value
		}
		if key.store == StoreRedis {
			key.url = dedup.URL.value
		}
		if other, shared := first[key]; !shared {
			first[key] = &queues[i]
		} else if other.value.Dedup.Retention.value != dedup.Retention.value {
			p.addf(queues[i].at, "shares its consumer name and store with %s (line %d), so both need the same dedup.retention", other.at.key, other.at.line)
		}
	}
}

func (d dedupSection) resolve() Dedup {
	return Dedup{
		Store:     d.Store.value,
		Table:     d.Table.value,
		Retention: time.Duration(d.Retention.value),
		URL:       Secret(d.URL.value),
	}
}

type redisURL string

func (u *redisURL) parse(text string) error {
	*u = redisURL(text)
	if err := checkURL(text, "redis"); err != nil {
		return err
	}
	if _, err := redis.ParseURL(text); err != nil {
		return errors.New("has a database number or an option that is not valid; the form is redis://user:password@host:6379/0")
	}
	return nil
}
