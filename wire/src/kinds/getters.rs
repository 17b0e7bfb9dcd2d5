//! How layouts read their members.

/// Gives a layout a getter for each member, with the function that decodes it, and a `Debug` that shows those values.
macro_rules! getters {
    ($layout:ident { $($(#[$doc:meta])* $member:ident: $type:ty = $decode:expr,)* }) => {
        impl $layout {$(
            $(#[$doc])*
            #[inline]
            pub fn $member(&self) -> $type {
                $decode(self.$member.into())
            }
        )*}

        impl std::fmt::Debug for $layout {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($layout))$(.field(stringify!($member), &self.$member()))*.finish()
            }
        }
    };
}
pub(super) use getters;

#[inline]
pub(super) fn is_set(byte: u8) -> bool {
    byte != 0
}

#[inline]
pub(super) fn unless_zero(number: u64) -> Option<u64> {
    (number != 0).then_some(number)
}
