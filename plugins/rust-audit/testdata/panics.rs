//! Stands in for audit.rs, which no message can make panic.

mod kz;

#[no_mangle]
extern "C" fn kz_v1_start() -> u32 {
    kz::start(|| Ok(()))
}

#[no_mangle]
unsafe extern "C" fn kz_v1_handle(head_length: usize, body_length: usize) -> u32 {
    unsafe {
        kz::handle(head_length, body_length, |message| {
            panic!("no ink for version {}", message.version)
        })
    }
}
