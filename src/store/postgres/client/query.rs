//! A statement and its parameters.

use std::borrow::Cow;
use std::fmt;

use bytes::BytesMut;
use tokio_postgres::Row;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use super::fault::Fault;
use crate::error::Error;

pub(crate) struct Query<'a> {
    /// An at sign stands for the schema's name.
    pub(super) sql: Cow<'static, str>,
    pub(super) params: Vec<Param<'a>>,
    /// Whether to prepare it. At most one statement of a pipeline is.
    pub(super) is_hot: bool,
    /// Roughly the bytes that the server must get through before it answers.
    pub(super) weight: u64,
}

impl<'a> Query<'a> {
    pub(crate) fn new(sql: impl Into<Cow<'static, str>>) -> Self {
        Self { sql: sql.into(), params: Vec::new(), is_hot: false, weight: 0 }
    }

    pub(crate) fn bind<T: Typed + 'a>(mut self, value: T) -> Self {
        self.params.push(Param(Box::new(value), T::TYPE));
        self
    }

    pub(crate) fn hot(self) -> Self {
        Self { is_hot: true, ..self }
    }

    pub(crate) fn weighing(self, weight: u64) -> Self {
        Self { weight, ..self }
    }
}

/// The row of a statement that gives exactly one.
pub(crate) fn only(mut rows: Vec<Row>) -> Result<Row, Fault> {
    let row = rows.pop().filter(|_| rows.is_empty());
    Ok(row.ok_or_else(|| Error::damaged("schema", "a table has lost or gained a row"))?)
}

/// A value whose SQL type is known, so that a statement can run without being prepared.
pub(crate) trait Typed: ToSql + Sync {
    const TYPE: Type;
    const ARRAY: Type;
}

macro_rules! typed {
    ($($rust:ty => $one:ident, $many:ident;)*) => {$(
        impl Typed for $rust {
            const TYPE: Type = Type::$one;
            const ARRAY: Type = Type::$many;
        }
    )*};
}

typed! {
    bool => BOOL, BOOL_ARRAY;
    i32 => INT4, INT4_ARRAY;
    i64 => INT8, INT8_ARRAY;
    &str => TEXT, TEXT_ARRAY;
    String => TEXT, TEXT_ARRAY;
    &[u8] => BYTEA, BYTEA_ARRAY;
    Vec<u8> => BYTEA, BYTEA_ARRAY;
}

impl<T: Typed> Typed for Option<T> {
    const TYPE: Type = T::TYPE;
    const ARRAY: Type = T::ARRAY;
}

impl<T: Typed> Typed for Vec<T> {
    const TYPE: Type = T::ARRAY;
    const ARRAY: Type = T::ARRAY;
}

/// tokio-postgres logs parameters through `Debug`, so this one's shows nothing.
pub(super) struct Param<'a>(Box<dyn ToSql + Sync + 'a>, pub Type);

impl fmt::Debug for Param<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("_")
    }
}

impl ToSql for Param<'_> {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        self.0.to_sql_checked(kind, out)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
