//! Measures how deeply a value nests, so that no later walk of it can overflow the stack, and
//! roughly how large it is.

use std::cell::Cell;

use serde::ser::{self, Serialize};

use super::WalkError;
use crate::error::{Error, Result};

pub(super) const MAX_DEPTH: usize = 128;
pub(super) const TOO_DEEP: Error = Error::TooDeep { limit: MAX_DEPTH };

/// Gives about as many bytes as its encoding will have.
pub(crate) fn check<T: Serialize + ?Sized>(value: &T) -> Result<usize> {
    let size = Cell::new(0);
    value.serialize(Depth { containers: 0, wrappers: 0, size: &size }).map_err(|error| *error.0)?;
    Ok(size.get())
}

type Walk<T = ()> = Result<T, WalkError>;

#[derive(Clone, Copy)]
struct Depth<'a> {
    size: &'a Cell<usize>,
    containers: usize,
    /// Options and newtypes leave no level in the encoding, but can recurse all the same.
    wrappers: usize,
}

impl Depth<'_> {
    #[inline]
    #[expect(clippy::unnecessary_wraps, reason = "it ends a serializer's method")]
    fn leaf(self, bytes: usize) -> Walk {
        self.size.set(self.size.get().saturating_add(1 + bytes));
        Ok(())
    }

    #[inline]
    fn deeper(mut self, containers: usize, wrappers: usize) -> Walk<Self> {
        self.containers += containers;
        self.wrappers += wrappers;
        if self.containers > MAX_DEPTH || self.wrappers > 4 * MAX_DEPTH {
            return Err(WalkError(Box::new(TOO_DEEP)));
        }
        Ok(self)
    }
}

macro_rules! leaves {
    ($($method:ident($($arg:ty),*))*) => {$(
        #[inline]
        fn $method(self, $(_: $arg),*) -> Walk {
            self.leaf(1)
        }
    )*};
}

macro_rules! containers {
    ($($method:ident($($arg:ty),*))*) => {$(
        #[inline]
        fn $method(self, $(_: $arg),*) -> Walk<Self> {
            self.deeper(1, 0)
        }
    )*};
}

type Label = &'static str;

impl ser::Serializer for Depth<'_> {
    type Ok = ();
    type Error = WalkError;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    leaves! {
        serialize_bool(bool) serialize_char(char)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_f32(f32) serialize_f64(f64) serialize_none() serialize_unit()
        serialize_unit_struct(Label) serialize_unit_variant(Label, u32, Label)
    }

    containers! {
        serialize_seq(Option<usize>) serialize_tuple(usize) serialize_tuple_struct(Label, usize)
        serialize_map(Option<usize>) serialize_struct(Label, usize)
        serialize_tuple_variant(Label, u32, Label, usize)
        serialize_struct_variant(Label, u32, Label, usize)
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Walk {
        self.leaf(text.len())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Walk {
        self.leaf(bytes.len())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Walk {
        value.serialize(self.deeper(0, 1)?)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Label, value: &T) -> Walk {
        value.serialize(self.deeper(0, 1)?)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Label,
        _: u32,
        _: Label,
        value: &T,
    ) -> Walk {
        value.serialize(self.deeper(1, 0)?)
    }

    fn collect_str<T: std::fmt::Display + ?Sized>(self, _: &T) -> Walk {
        Ok(())
    }
}

macro_rules! members {
    ($($trait:ident { $($method:ident($($arg:ty)?))* })*) => {$(
        impl ser::$trait for Depth<'_> {
            type Ok = ();
            type Error = WalkError;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $arg,)? value: &T) -> Walk {
                value.serialize(*self)
            })*

            fn end(self) -> Walk {
                Ok(())
            }
        }
    )*};
}

members! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(Label) }
    SerializeStructVariant { serialize_field(Label) }
}
