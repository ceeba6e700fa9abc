package test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// shape is a message as one library publishes it, according to that library's source.
type shape struct {
	name string
	sent amqp.Publishing
	// meant is the JSON in its body, or "" if that holds none.
	meant string
	// want has the headers of its request, among them each of describingHeaders that is not to be absent.
	want map[string]string
}

func (s shape) key() string {
	if s.meant == "" {
		return "evt.other." + s.name
	}
	return "evt.json." + s.name
}

var describingHeaders = []string{
	"Content-Type", "Content-Encoding", "kz-correlation-id", "kz-property-reply-to", "kz-property-type",
	"kz-property-app-id", "kz-property-priority", "kz-property-timestamp", "kz-property-content-encoding",
}

func compressed[W io.WriteCloser](newWriter func(io.Writer) W, text string) []byte {
	var out bytes.Buffer
	w := newWriter(&out)
	_, _ = io.WriteString(w, text) // a Buffer cannot fail
	_ = w.Close()
	return out.Bytes()
}

func publishersShapes() []shape {
	const (
		order       = `{"order":"café-7"}`
		task        = `[["café-7"],{},{"callbacks":null,"errbacks":null,"chain":null,"chord":null}]`
		packet      = `{"pattern":"order.placed","data":{"order":"café-7"}}`
		envelope    = `{"messageType":["urn:message:Shop:OrderPlaced"],"message":{"order":"café-7"}}`
		plain, utf8 = "application/json", "application/json; charset=utf-8"
	)
	sent := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	celery := func(contentType, encoding, compression string, body []byte) amqp.Publishing {
		headers := amqp.Table{"lang": "py", "task": "shop.ship", "id": "t-1", "eta": nil, "retries": int32(0), "timelimit": []any{nil, nil}, "stamps": amqp.Table{}}
		if compression != "" {
			headers["compression"] = compression
		}
		return amqp.Publishing{ContentType: contentType, ContentEncoding: encoding, CorrelationId: "t-1", ReplyTo: "r-1", Headers: headers, Body: body}
	}
	return []shape{{
		"spring", amqp.Publishing{ContentType: plain, ContentEncoding: "UTF-8", Headers: amqp.Table{
			"__TypeId__": "shop.OrderPlaced", "price": amqp.Decimal{Scale: 2, Value: 1999},
		}, Body: []byte(order)},
		order, map[string]string{"Content-Type": utf8, "kz-header-__TypeId__": "shop.OrderPlaced", "kz-header-price": "19.99"},
	}, {
		"spring-gzip", amqp.Publishing{ContentType: plain, ContentEncoding: "gzip, UTF-8", Headers: amqp.Table{"springAutoDecompress": true}, Body: compressed(gzip.NewWriter, order)},
		order, map[string]string{"Content-Type": utf8, "Content-Encoding": "gzip", "kz-header-springAutoDecompress": "true"},
	}, {
		"spring-2-deflate", amqp.Publishing{ContentType: plain, ContentEncoding: "deflate:UTF-8", Body: compressed(zlib.NewWriter, order)},
		order, map[string]string{"Content-Type": utf8, "Content-Encoding": "deflate"},
	}, {
		"spring-string", amqp.Publishing{ContentType: "text/plain", ContentEncoding: "ISO-8859-1", Body: []byte("caf\xe9")},
		"", map[string]string{"Content-Type": "text/plain; charset=iso-8859-1"},
	}, {
		"mislabelled", amqp.Publishing{ContentType: plain + "; charset=utf8", ContentEncoding: "gzip", Body: []byte(order)},
		order, map[string]string{"Content-Type": utf8, "kz-property-content-encoding": "gzip"},
	}, {
		"masstransit", amqp.Publishing{MessageId: "m-1", CorrelationId: "c-1", ContentType: "application/vnd.masstransit+json", Headers: amqp.Table{
			"publishId": "1", "due": sent, "price": amqp.Decimal{Scale: 2, Value: 1050},
		}, Body: []byte(envelope)},
		envelope, map[string]string{
			"Content-Type": plain, "kz-property-content-type": "application/vnd.masstransit+json",
			"kz-correlation-id": "c-1", "kz-header-due": "2030-01-02T03:04:05Z", "kz-header-price": "10.50",
		},
	}, {
		"nservicebus", amqp.Publishing{MessageId: "n-1", CorrelationId: "n-0", ContentType: plain, Type: "Shop.OrderPlaced", ReplyTo: "Sales", Headers: amqp.Table{
			"NServiceBus.MessageIntent": "Publish", "$.diagnostics.originating.hostid": "h-1",
		}, Body: []byte("\ufeff" + order)},
		order, map[string]string{
			"Content-Type": plain, "kz-correlation-id": "n-0", "kz-property-type": "Shop.OrderPlaced", "kz-property-reply-to": "Sales",
			"kz-header-NServiceBus.MessageIntent": "Publish", "kz-header-$.diagnostics.originating.hostid": "h-1",
		},
	}, {
		"celery", celery(plain, "utf-8", "", []byte(task)),
		task, map[string]string{"Content-Type": utf8, "kz-correlation-id": "t-1", "kz-property-reply-to": "r-1", "kz-header-timelimit": "[null,null]"},
	}, {
		"celery-gzip", celery(plain, "utf-8", "application/x-gzip", compressed(zlib.NewWriter, task)),
		task, map[string]string{"Content-Type": utf8, "Content-Encoding": "deflate", "kz-correlation-id": "t-1", "kz-property-reply-to": "r-1"},
	}, {
		"celery-pickle", celery("application/x-python-serialize", "binary", "", []byte("\x80\x04N.")),
		"", map[string]string{"Content-Type": "application/x-python-serialize", "kz-correlation-id": "t-1", "kz-property-reply-to": "r-1"},
	}, {
		"symfony", amqp.Publishing{ContentType: plain, Timestamp: sent, Headers: amqp.Table{
			"type": `App\OrderPlaced`, `X-Message-Stamp-Symfony\BusNameStamp`: `[{"busName":"bus"}]`,
		}, Body: []byte(order)},
		order, map[string]string{
			"Content-Type": plain, "kz-property-timestamp": "2030-01-02T03:04:05Z",
			"kz-header-type": `App\OrderPlaced`, "kz-header-X-Message-Stamp-Symfony%5CBusNameStamp": `[{"busName":"bus"}]`,
		},
	}, {
		"symfony-php", amqp.Publishing{ContentType: "text/plain", Body: []byte(`O:15:\"App\\OrderPlaced\":0:{}`)},
		"", map[string]string{"Content-Type": "text/plain"},
	}, {
		"nestjs", amqp.Publishing{CorrelationId: "q-1", ReplyTo: "amq.gen-1", Body: []byte(packet)},
		packet, map[string]string{"Content-Type": plain, "kz-correlation-id": "q-1", "kz-property-reply-to": "amq.gen-1"},
	}, {
		"amqplib", amqp.Publishing{ContentEncoding: "utf8", Type: "placed", AppId: "shop", Priority: 3, Headers: amqp.Table{
			"small": int8(1), "ratio": 0.5, "nested": amqp.Table{"price": amqp.Decimal{Scale: 1, Value: -5}},
		}, Body: []byte(order)},
		order, map[string]string{
			"Content-Type": utf8, "kz-property-type": "placed", "kz-property-app-id": "shop", "kz-property-priority": "3",
			"kz-header-small": "1", "kz-header-ratio": "0.5", "kz-header-nested": `{"price":-0.5}`,
		},
	}, {
		"amqplib-buffer", amqp.Publishing{ContentEncoding: "lz4", Body: []byte("\x04\x22\x4d\x18")},
		"", map[string]string{"Content-Type": "application/octet-stream", "kz-property-content-encoding": "lz4"},
	}}
}
