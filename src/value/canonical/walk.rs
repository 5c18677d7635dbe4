//! Walks any `Serialize` value into canonical bytes.

use serde::ser::{self, Serialize, SerializeMap, SerializeSeq};

use super::{Canon, Rules, number, tag};
use crate::error::Result;
use crate::value::{WalkError, nesting};

type Walk<T = ()> = Result<T, WalkError>;
type Label = &'static str;

pub(in crate::value) fn walk<T: Serialize + ?Sized>(value: &T, rules: Rules) -> Result<Canon> {
    let bytes = Vec::with_capacity(256 + nesting::check(value)?);
    let mut canon = Canon { bytes, rules, ..Canon::default() };
    value.serialize(&mut canon).map_err(|error| *error.0)?;
    Ok(canon)
}

/// The modules of collections whose order means nothing. Any other set may keep the order of
/// insertion, as `IndexSet` does, and ignoring that would take two requests for one.
const UNORDERED: [&str; 6] = [
    "::hash::set::",
    "::btree::set::",
    "::ord::set::",
    "hashbrown::set::",
    "::hash_set::",
    "::binary_heap::",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    List,
    Set,
    Map,
    /// A map that leaves out members whose value is `None`.
    Fields,
    /// A struct's fields, mixed with the entries of any maps that are flattened into it.
    Flattened,
    /// The struct that stands for one [number](number).
    Number,
}

pub(in crate::value) struct Container<'a> {
    canon: &'a mut Canon,
    shape: Shape,
    mark: usize,
    key_start: usize,
    /// Whether the last key was the name of a field.
    is_field: bool,
}

impl Canon {
    fn container(&mut self, shape: Shape) -> Container<'_> {
        let mark = match shape {
            Shape::List => self.open(tag::LIST),
            Shape::Set => self.open(tag::SET),
            Shape::Map | Shape::Fields | Shape::Flattened => self.open(tag::MAP),
            Shape::Number => 0,
        };
        Container { canon: self, shape, mark, key_start: 0, is_field: false }
    }

    fn sequence(&mut self) -> Container<'_> {
        self.container(if self.rules == Rules::AnyOrder { Shape::Set } else { Shape::List })
    }

    /// Sets reach a serializer as plain sequences. Only their iterator's type gives them away.
    fn is_unordered<I>(&mut self) -> bool {
        let name = std::any::type_name::<I>();
        let outer = name.split('<').next().unwrap_or(name);
        UNORDERED.iter().any(|module| outer.contains(module))
            || outer.contains("::set::") && !self.diverge()
    }

    fn variant(&mut self, name: Label) -> &mut Self {
        self.string(tag::VARIANT, name.as_bytes());
        self
    }
}

macro_rules! widen {
    ($to:ident: $($method:ident($from:ty))*) => {$(
        #[inline]
        fn $method(self, value: $from) -> Walk {
            self.$to(value.into())
        }
    )*};
}

impl<'a> ser::Serializer for &'a mut Canon {
    type Ok = ();
    type Error = WalkError;
    type SerializeSeq = Container<'a>;
    type SerializeTuple = Container<'a>;
    type SerializeTupleStruct = Container<'a>;
    type SerializeTupleVariant = Container<'a>;
    type SerializeMap = Container<'a>;
    type SerializeStruct = Container<'a>;
    type SerializeStructVariant = Container<'a>;

    widen!(serialize_i128: serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64));
    widen!(serialize_u128: serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64));
    widen!(serialize_f64: serialize_f32(f32));

    #[inline]
    fn serialize_i128(self, value: i128) -> Walk {
        let sign = if value < 0 { tag::NEGATIVE } else { tag::NON_NEGATIVE };
        self.number(sign, value.unsigned_abs());
        Ok(())
    }

    #[inline]
    fn serialize_u128(self, value: u128) -> Walk {
        self.number(tag::NON_NEGATIVE, value);
        Ok(())
    }

    fn serialize_f64(self, value: f64) -> Walk {
        // Adding zero turns -0.0 into 0.0.
        let bits = if value.is_nan() { 0x7FF8 << 48 } else { (value + 0.0).to_bits() };
        self.bytes.push(tag::FLOAT);
        self.bytes.extend_from_slice(&bits.to_le_bytes());
        Ok(())
    }

    fn serialize_bool(self, value: bool) -> Walk {
        self.bytes.push(if value { tag::TRUE } else { tag::FALSE });
        Ok(())
    }

    fn serialize_char(self, value: char) -> Walk {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Walk {
        self.string(tag::TEXT, value.as_bytes());
        Ok(())
    }

    fn serialize_bytes(self, value: &[u8]) -> Walk {
        self.string(tag::BYTES, value);
        Ok(())
    }

    fn serialize_none(self) -> Walk {
        self.bytes.push(tag::NONE);
        Ok(())
    }

    /// `Some(x)` is written as `x`, so a field can become optional, unless that would make it
    /// look like `None`.
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Walk {
        let start = self.bytes.len();
        value.serialize(&mut *self)?;
        if matches!(self.bytes.get(start), Some(&(tag::NONE | tag::SOME))) {
            self.bytes.insert(start, tag::SOME);
        }
        Ok(())
    }

    fn serialize_unit(self) -> Walk {
        self.bytes.push(tag::UNIT);
        Ok(())
    }

    fn serialize_unit_struct(self, _: Label) -> Walk {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: Label, _: u32, name: Label) -> Walk {
        self.variant(name).serialize_unit()
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Label, value: &T) -> Walk {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Label,
        _: u32,
        name: Label,
        value: &T,
    ) -> Walk {
        value.serialize(self.variant(name))
    }

    fn serialize_seq(self, _: Option<usize>) -> Walk<Container<'a>> {
        Ok(self.sequence())
    }

    fn serialize_tuple(self, _: usize) -> Walk<Container<'a>> {
        Ok(self.container(Shape::List))
    }

    fn serialize_tuple_struct(self, _: Label, _: usize) -> Walk<Container<'a>> {
        Ok(self.container(Shape::List))
    }

    fn serialize_tuple_variant(
        self,
        _: Label,
        _: u32,
        name: Label,
        _: usize,
    ) -> Walk<Container<'a>> {
        Ok(self.variant(name).container(Shape::List))
    }

    /// A struct with a flattened field arrives as a map of unknown length.
    fn serialize_map(self, len: Option<usize>) -> Walk<Container<'a>> {
        Ok(self.container(if len.is_some() { Shape::Map } else { Shape::Flattened }))
    }

    fn serialize_struct(self, name: Label, _: usize) -> Walk<Container<'a>> {
        let is_number = name == number::STRUCT_NAME && self.diverge();
        Ok(self.container(if is_number { Shape::Number } else { Shape::Fields }))
    }

    fn serialize_struct_variant(
        self,
        _: Label,
        _: u32,
        name: Label,
        _: usize,
    ) -> Walk<Container<'a>> {
        Ok(self.variant(name).container(Shape::Fields))
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Walk {
        let is_set = self.is_unordered::<I::IntoIter>();
        let mut container = if is_set { self.container(Shape::Set) } else { self.sequence() };
        items.into_iter().try_for_each(|item| container.serialize_element(&item))?;
        SerializeSeq::end(container)
    }

    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        self,
        entries: I,
    ) -> Walk {
        let mut container = self.container(Shape::Map);
        entries.into_iter().try_for_each(|(key, value)| container.serialize_entry(&key, &value))?;
        SerializeMap::end(container)
    }
}

impl Container<'_> {
    #[inline]
    fn field<T: Serialize + ?Sized>(&mut self, name: Label, value: &T) -> Walk {
        if self.shape != Shape::Number {
            return self.serialize_entry(name, value);
        }
        let start = self.canon.bytes.len();
        value.serialize(&mut *self.canon)?;
        self.canon.take_text(start).map_or(Ok(()), |text| self.canon.json_number(&text))
    }

    /// Whether a member whose value is `None` counts as missing.
    fn omits_none(&mut self) -> bool {
        match self.shape {
            Shape::Flattened => self.is_field || !self.canon.diverge(),
            shape => shape == Shape::Fields,
        }
    }

    #[inline]
    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Walk {
        let start = self.canon.bytes.len();
        value.serialize(&mut *self.canon)?;
        if self.shape == Shape::Set {
            self.canon.member(start, self.canon.bytes.len());
        }
        Ok(())
    }
}

macro_rules! members {
    ($($trait:ident { $($method:tt)* })*) => {$(
        impl ser::$trait for Container<'_> {
            type Ok = ();
            type Error = WalkError;

            members!(@methods $($method)*);

            fn end(self) -> Walk {
                if self.shape != Shape::Number {
                    self.canon.close(self.mark);
                }
                Ok(())
            }
        }
    )*};
    (@methods element $method:ident) => {
        fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Walk {
            self.element(value)
        }
    };
    (@methods field) => {
        fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Label, value: &T) -> Walk {
            self.field(name, value)
        }
    };
}

members! {
    SerializeSeq { element serialize_element }
    SerializeTuple { element serialize_element }
    SerializeTupleStruct { element serialize_field }
    SerializeTupleVariant { element serialize_field }
    SerializeStruct { field }
    SerializeStructVariant { field }
}

impl SerializeMap for Container<'_> {
    type Ok = ();
    type Error = WalkError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Walk {
        self.key_start = self.canon.bytes.len();
        // serde names a field with a `str`. A map lends its keys, so they come as references.
        self.is_field = std::any::type_name::<T>() == "str";
        key.serialize(&mut *self.canon)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Walk {
        let key_end = self.canon.bytes.len();
        value.serialize(&mut *self.canon)?;
        if self.canon.bytes[key_end..] == [tag::NONE] && self.omits_none() {
            self.canon.bytes.truncate(self.key_start);
        } else {
            self.canon.member(self.key_start, key_end);
        }
        Ok(())
    }

    fn end(self) -> Walk {
        SerializeSeq::end(self)
    }
}
