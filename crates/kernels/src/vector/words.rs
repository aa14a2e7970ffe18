//! A vector's lanes as integers.

/// The bytes that the dot products of this kind of CPU multiply signed weights by.
#[cfg(target_arch = "aarch64")]
pub(crate) type InputByte = i8;
#[cfg(not(target_arch = "aarch64"))]
pub(crate) type InputByte = u8;

/// Operations that take each 32-bit lane for one `i32`, two `i16` or four bytes. All arithmetic wraps.
pub(crate) trait Words: Copy {
    fn splat_i32(value: i32) -> Self;
    fn add_i32(self, other: Self) -> Self;
    fn sub_i32(self, other: Self) -> Self;
    fn mul_i32(self, other: Self) -> Self;
    fn clamp_i32(self, min: Self, max: Self) -> Self;
    fn shift_left_i32(self, bits: i32) -> Self;
    /// Keeps the sign.
    fn shift_right_i32(self, bits: i32) -> Self;

    fn add_i16(self, other: Self) -> Self;
    fn sub_i16(self, other: Self) -> Self;
    fn mul_i16(self, factor: i16) -> Self;

    /// Adds the products of a lane's two pairs of `i16` to `sum`.
    fn dot_i16(self, other: Self, sum: Self) -> Self;
    /// Adds the products of a lane's four [`InputByte`]s with the four `i8` of `other` to `sum`.
    fn dot_bytes(self, other: Self, sum: Self) -> Self;

    /// The lanes of both in turn, starting with one of `self`.
    fn interleave(self, other: Self) -> [Self; 2];

    /// Replaces each of the four bytes in every lane by its entry in `table`.
    fn look_up(self, table: &[u8; 256]) -> Self;

    /// Loads an element for each lane, as an `i32`.
    ///
    /// # Safety
    /// That many elements must be readable. The same goes for the other loads.
    unsafe fn load_i8(from: *const i8) -> Self;
    unsafe fn load_u8(from: *const u8) -> Self;
    unsafe fn load_i16(from: *const i16) -> Self;
    /// The same for two elements, as two `i16`.
    unsafe fn load_i8_pairs(from: *const [i8; 2]) -> Self;

    /// Stores the lowest byte of each lane.
    ///
    /// # Safety
    /// That many elements must be writable. The same goes for the other store.
    unsafe fn store_low_bytes(self, to: *mut u8);
    unsafe fn store_low_halves(self, to: *mut i16);

    /// Copies `len` bytes, which are fewer than `WITHIN`: 16 or 32. The padded side is meant for a register.
    ///
    /// # Safety
    /// They must be readable and writable, and `padded` have `WITHIN` bytes.
    #[inline(always)]
    unsafe fn read_short<const WITHIN: usize>(from: *const u8, padded: *mut u8, len: usize) {
        // SAFETY: The contract is the same.
        unsafe { copy_short::<WITHIN>(from, padded, len) }
    }

    /// # Safety
    /// As for [`Words::read_short`].
    #[inline(always)]
    unsafe fn write_short<const WITHIN: usize>(padded: *const u8, to: *mut u8, len: usize) {
        // SAFETY: The contract is the same.
        unsafe { copy_short::<WITHIN>(padded, to, len) }
    }
}

/// Copies a piece for each bit of `len`. A call of `memcpy` would make a tile spill all its sums.
///
/// # Safety
/// `len` bytes must be readable and writable, and be fewer than `WITHIN`.
#[inline(always)]
unsafe fn copy_short<const WITHIN: usize>(from: *const u8, to: *mut u8, len: usize) {
    for bit in 0..WITHIN.ilog2() {
        let (piece, at) = (1 << bit, len & (usize::MAX << (bit + 1)));
        if len & piece != 0 {
            // SAFETY: The piece is among those bytes.
            unsafe { to.add(at).copy_from_nonoverlapping(from.add(at), piece) };
        }
    }
}
