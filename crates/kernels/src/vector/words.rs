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
    /// Keeps the sign.
    fn shift_right_i32(self, bits: i32) -> Self;
    /// The nearest float.
    fn i32_to_f32(self) -> Self;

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

    /// Stores the lowest byte of each lane.
    ///
    /// # Safety
    /// That many elements must be writable. The same goes for the other store.
    unsafe fn store_low_bytes(self, to: *mut u8);
    unsafe fn store_low_halves(self, to: *mut i16);
}
