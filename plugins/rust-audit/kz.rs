//! A binding to version 1 of kzhost's plugin ABI (docs/abi.md): messages, config,
//! statements and failures. It needs no crates, so copy it beside your own plugin.

// A plugin rarely uses all of it.
#![allow(dead_code)]

mod host {
    #[link(wasm_import_module = "kz_v1")]
    extern "C" {
        pub fn read_message(head: *mut u8, body: *mut u8);
        pub fn set_reason(text: *const u8, length: usize);
        pub fn config(key: *const u8, key_length: usize, value: *mut u8, capacity: usize) -> i32;
        pub fn exec(statement: *const u8, length: usize);
    }
}

/// One delivery. Any publisher may have written it, so its fields are bytes, and may be empty.
pub struct Message<'a> {
    pub attempt: u32,
    pub version: u32,
    pub id: &'a [u8],
    pub event_type: &'a [u8],
    pub routing_key: &'a [u8],
    pub correlation_id: &'a [u8],
    pub body: &'a [u8],
    headers: &'a [u8],
}

impl Message<'_> {
    /// Returns the value of the AMQP header with exactly this name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let mut headers = Frame(self.headers);
        while !headers.0.is_empty() {
            let (key, value) = (headers.string(), headers.string());
            if key == name.as_bytes() {
                return Some(value);
            }
        }
        None
    }
}

/// Why a call did not succeed.
pub enum Error {
    /// Spend an attempt, and try again.
    Failed(String),
    /// Dead-letter the message now.
    Permanent(String),
    /// Something that the plugin needs is down, so try again later.
    Unavailable(String),
}

/// The body of `kz_v1_start`. From here on, a panic's message is the reason for its failure.
pub fn start(setup: impl FnOnce() -> Result<(), Error>) -> u32 {
    std::panic::set_hook(Box::new(|panic| set_reason(&panic.to_string())));
    status(setup())
}

/// The body of `kz_v1_handle`.
///
/// # Safety
/// The lengths must be those that the running `kz_v1_handle` was given: the host writes that much.
pub unsafe fn handle(
    head_length: usize,
    body_length: usize,
    handler: impl FnOnce(&Message) -> Result<(), Error>,
) -> u32 {
    let (mut head, mut body) = (vec![0; head_length], vec![0; body_length]);
    unsafe { host::read_message(head.as_mut_ptr(), body.as_mut_ptr()) };
    let mut head = Frame(&head);
    // Fields are evaluated as written, so this is the order of the head.
    status(handler(&Message {
        attempt: head.number(),
        version: head.number(),
        id: head.string(),
        event_type: head.string(),
        routing_key: head.string(),
        correlation_id: head.string(),
        headers: head.string(),
        body: &body,
    }))
}

/// Returns a value under `wasm.config`.
pub fn config(key: &str) -> Option<String> {
    let read = |value: &mut [u8]| unsafe {
        host::config(key.as_ptr(), key.len(), value.as_mut_ptr(), value.len())
    };
    let mut value = vec![0; usize::try_from(read(&mut [])).ok()?];
    read(&mut value);
    Some(String::from_utf8_lossy(&value).into_owned())
}

/// Collects a statement under `wasm.sql`, to commit with the dedup record if the call succeeds.
/// An argument is PostgreSQL's text form, the raw bytes of a `bytea`, or `None` for NULL.
pub fn exec(name: &str, arguments: &[Option<&[u8]>]) {
    const NULL: u32 = u32::MAX;
    let mut frame = Vec::new();
    for value in [Some(name.as_bytes())].iter().chain(arguments) {
        frame.extend(value.map_or(NULL, |bytes| bytes.len() as u32).to_le_bytes());
        frame.extend(value.unwrap_or_default());
    }
    unsafe { host::exec(frame.as_ptr(), frame.len()) }
}

fn status(result: Result<(), Error>) -> u32 {
    let (status, reason) = match result {
        Ok(()) => return 0,
        Err(Error::Failed(reason)) => (1, reason),
        Err(Error::Permanent(reason)) => (2, reason),
        Err(Error::Unavailable(reason)) => (3, reason),
    };
    set_reason(&reason);
    status
}

fn set_reason(reason: &str) {
    unsafe { host::set_reason(reason.as_ptr(), reason.len()) }
}

/// The unread rest of a frame from the host.
struct Frame<'a>(&'a [u8]);

impl<'a> Frame<'a> {
    fn number(&mut self) -> u32 {
        let (number, rest) = self.0.split_at(4);
        self.0 = rest;
        u32::from_le_bytes(number.try_into().unwrap())
    }

    fn string(&mut self) -> &'a [u8] {
        let length = self.number() as usize;
        let (string, rest) = self.0.split_at(length);
        self.0 = rest;
        string
    }
}
