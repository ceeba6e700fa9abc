//! An audit trail: each message becomes one row of `audit_trail`, unless its type is
//! listed under `skip`. Two kinds are dead-lettered instead: a message with no id, and one
//! whose row would pass the 20 MiB that kzhost allows for the effects of one message.
//!
//! In this folder, with the target installed (`rustup target add wasm32-unknown-unknown`)
//! and `AMQP_URL` and `DATABASE_URL` set:
//!
//!     rustc --edition=2021 --target=wasm32-unknown-unknown --crate-type=cdylib -O -Cstrip=debuginfo audit.rs
//!     psql "$DATABASE_URL" -f schema.sql
//!     kzhost db migrate
//!     kzhost run

mod kz;

use std::collections::BTreeSet;

thread_local! {
    static SKIPPED_TYPES: BTreeSet<String> = kz::config("skip")
        .unwrap_or_default()
        .split(',')
        .map(str::trim)
        .filter(|event_type| !event_type.is_empty())
        .map(String::from)
        .collect();
}

#[no_mangle]
extern "C" fn kz_v1_start() -> u32 {
    kz::start(|| Ok(()))
}

#[no_mangle]
unsafe extern "C" fn kz_v1_handle(head_length: usize, body_length: usize) -> u32 {
    unsafe { kz::handle(head_length, body_length, record) }
}

fn record(message: &kz::Message) -> Result<(), kz::Error> {
    let event_type = text(message.event_type);
    if SKIPPED_TYPES.with(|types| types.contains(&event_type)) {
        return Ok(());
    }
    let header = |name| message.header(name).map(text);
    kz::exec(
        "record",
        &[
            Some(text(message.id).as_bytes()),
            Some(event_type.as_bytes()),
            Some(message.version.to_string().as_bytes()),
            Some(text(message.correlation_id).as_bytes()),
            header("kz-producer").as_deref().map(str::as_bytes),
            header("kz-occurred-at").as_deref().map(str::as_bytes),
            Some(message.body),
        ],
    );
    Ok(())
}

/// PostgreSQL's text holds neither NUL nor broken UTF-8, and either would keep the message
/// out of the trail, so they become U+FFFD.
fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('\0', "\u{FFFD}")
}
