//! Exports a function whose result depends on many kinds of instruction: bulk
//! memory, vectors, indirect calls, branch tables and saturating conversions.

use std::arch::wasm32::*;
use std::collections::BTreeMap;

#[no_mangle]
pub extern "C" fn work(mut seed: u64) -> u64 {
    let mut counts = BTreeMap::new();
    let mut values = Vec::new();
    for _ in 0..200_000 {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        values.push((seed >> 40) as u32);
        *counts.entry(seed >> 54).or_insert(0u64) += 1;
    }
    values.sort();

    let mut bytes = vec![seed as u8; 20 << 20];
    let text = format!("{:?} {:e}", &values[..50], seed as f64);
    bytes[..text.len()].copy_from_slice(text.as_bytes());
    bytes.copy_within(..10 << 20, 3);

    let mut lanes = u32x4(1, 2, 3, 4);
    for chunk in values.chunks_exact(4) {
        let loaded = unsafe { v128_load(chunk.as_ptr().cast()) };
        lanes = unsafe { v128_load32_lane::<3>(i32x4_mul(lanes, loaded), chunk.as_ptr()) };
        lanes = i32x4_add(i32x4_shuffle::<3, 0, 5, 2>(lanes, loaded), i32x4_abs(loaded));
    }

    let steps: [fn(u64) -> u64; 3] = [|n| n.rotate_left(7), |n| n ^ (n as f64).sqrt() as u64, |n| n.wrapping_mul(31)];
    let start = counts[&7] + u64::from(u32x4_extract_lane::<3>(lanes));
    bytes[..1000].iter().fold(start, |sum, &b| black_box(steps)[usize::from(b) % 3](sum).wrapping_add(b.into()))
}

/// Hides a value from the optimiser, as `std::hint::black_box` does from Rust 1.66 on.
fn black_box<T>(value: T) -> T {
    let value = std::mem::ManuallyDrop::new(value);
    unsafe { std::ptr::read_volatile(&*value) }
}
