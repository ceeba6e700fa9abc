//! A plugin that behaves, or misbehaves, as the message's body says.

#[link(wasm_import_module = "kz_v1")]
extern "C" {
    fn read_message(head: *mut u8, body: *mut u8);
    fn set_reason(text: *const u8, length: usize);
}

#[link(wasm_import_module = "wasi_snapshot_preview1")]
extern "C" {
    fn random_get(buffer: *mut u8, length: usize) -> u32;
}

#[no_mangle]
pub extern "C" fn kz_v1_start() -> u32 {
    std::panic::set_hook(Box::new(|info| {
        let text = info.payload().downcast_ref::<&str>().unwrap_or(&"");
        unsafe { set_reason(text.as_ptr(), text.len()) }
    }));
    0
}

#[no_mangle]
pub extern "C" fn kz_v1_handle(head_length: usize, body_length: usize) -> u32 {
    let (mut head, mut body) = (vec![0; head_length], vec![0; body_length]);
    unsafe { read_message(head.as_mut_ptr(), body.as_mut_ptr()) };
    match &body[..] {
        b"loop" => loop {
            black_box(());
        },
        b"fibonacci" => return fibonacci(black_box(90)) as u32,
        b"recurse" => return descend(0),
        b"fill" => {
            let mut buffer = vec![0u8; 64 << 20];
            loop {
                black_box(&mut buffer).fill(1);
            }
        }
        b"random" => {
            let mut buffer = Vec::<u8>::with_capacity(64 << 20);
            loop {
                unsafe { random_get(buffer.as_mut_ptr(), buffer.capacity()) };
            }
        }
        b"allocate" => loop {
            black_box(Vec::<u8>::with_capacity(1 << 20)).leak();
        },
        b"panic" => panic!("no such wallet"),
        b"status" => return 77,
        b"pointer" => unsafe { set_reason(usize::MAX as *const u8, 8) },
        _ => {}
    }
    0
}

// The second black_box keeps the compiler from turning a call into a loop.
fn fibonacci(n: u64) -> u64 {
    if n < 2 { n } else { black_box(fibonacci(n - 1)) + black_box(fibonacci(n - 2)) }
}

#[allow(unconditional_recursion)]
fn descend(depth: u32) -> u32 {
    black_box(descend(black_box(depth) + 1))
}

/// Hides a value from the optimiser, as `std::hint::black_box` does from Rust 1.66 on.
fn black_box<T>(value: T) -> T {
    let value = std::mem::ManuallyDrop::new(value);
    unsafe { std::ptr::read_volatile(&*value) }
}
