//! Statements and rows in the form that all three stores accept.
//!
//! Queries name their parameters (`:name`); D1 takes only numbered ones, so they are rewritten.
//! There are no BLOB values, which D1 moves as arrays of numbers. D1 also binds every number as
//! REAL: add and compare parameters freely, but do not divide or concatenate them.

use std::fmt::Write;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::ports::StoreError;

/// Named values for one or more statements: `params!(id = message.id, now = now)`.
#[macro_export]
macro_rules! params {
    ($($name:ident = $value:expr),* $(,)?) => {
        $crate::sql::Params::new(vec![$((stringify!($name), $crate::sql::Param::of(&$value))),*])
    };
}

#[derive(Clone, Debug, PartialEq)]
pub enum Param {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
}

impl Param {
    /// Scalars keep their type. Lists and maps become JSON text, for `json_each`.
    pub fn of(value: &impl Serialize) -> Self {
        match serde_json::to_value(value).unwrap_or_default() {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Integer(flag.into()),
            Value::Number(number) => match number.as_i64() {
                Some(integer) => Self::Integer(integer),
                None => number.as_f64().map_or(Self::Null, Self::Real),
            },
            Value::String(text) => Self::Text(text),
            json => Self::Text(json.to_string()),
        }
    }
}

/// Made by [`params!`].
#[derive(Clone)]
pub struct Params(Vec<(&'static str, Param)>);

impl Params {
    pub fn new(named: Vec<(&'static str, Param)>) -> Self {
        Self(named)
    }

    pub fn and(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    /// Binds the names that `sql` uses. A name without a value stays, and the store refuses it.
    pub fn bind(&self, sql: &str) -> Statement {
        let mut statement = Statement { sql: String::with_capacity(sql.len()), params: Vec::new() };
        let mut bound: Vec<&str> = Vec::new();
        let mut pieces = sql.split(':');
        statement.sql.extend(pieces.next());
        for piece in pieces {
            let end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let (name, rest) = piece.split_at(end.unwrap_or(piece.len()));
            let Some((_, value)) = self.0.iter().find(|(known, _)| *known == name) else {
                statement.sql.extend([":", piece]);
                continue;
            };
            let index = bound.iter().position(|known| *known == name).unwrap_or_else(|| {
                bound.push(name);
                statement.params.push(value.clone());
                bound.len() - 1
            });
            let _ = write!(statement.sql, "?{}{rest}", index + 1);
        }
        statement
    }
}

/// One SQL statement with numbered parameters.
#[derive(Clone, Debug)]
pub struct Statement {
    pub sql: String,
    pub params: Vec<Param>,
}

impl From<&str> for Statement {
    fn from(sql: &str) -> Self {
        Self { sql: sql.to_owned(), params: Vec::new() }
    }
}

/// What one statement returned: each row's values by column name.
#[derive(Debug, Default)]
pub struct Rows(pub Vec<Map<String, Value>>);

impl Rows {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn all<T: DeserializeOwned>(self) -> Result<Vec<T>, StoreError> {
        self.0.into_iter().map(|row| decode(Value::Object(row))).collect()
    }

    pub fn first<T: DeserializeOwned>(self) -> Result<Option<T>, StoreError> {
        self.0.into_iter().next().map(|row| decode(Value::Object(row))).transpose()
    }

    /// The values of a query with one column.
    pub fn column<T: DeserializeOwned>(self) -> Result<Vec<T>, StoreError> {
        self.0.into_iter().flat_map(Map::into_values).map(decode).collect()
    }

    /// The value of a query with one column, unless there is no row or it is NULL.
    pub fn value<T: DeserializeOwned>(self) -> Result<Option<T>, StoreError> {
        Ok(self.column::<Option<T>>()?.into_iter().next().flatten())
    }
}

fn decode<T: DeserializeOwned>(value: Value) -> Result<T, StoreError> {
    serde_json::from_value(value).map_err(|error| StoreError::Failed(format!("unreadable row: {error}")))
}

/// For `#[serde(deserialize_with)]` on a column that holds JSON text.
pub fn json_column<'de, D: Deserializer<'de>, T: DeserializeOwned>(column: D) -> Result<T, D::Error> {
    serde_json::from_str(&String::deserialize(column)?).map_err(serde::de::Error::custom)
}

/// For `#[serde(deserialize_with)]` on a column that holds 0 or 1.
pub fn flag_column<'de, D: Deserializer<'de>>(column: D) -> Result<bool, D::Error> {
    Ok(i64::deserialize(column)? != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_numbers_in_order_of_first_use() {
        let statement = params!(id = "x", id2 = 2, unused = true).bind("SELECT :id2, :id, :id2, 'a:b'");

        assert_eq!(statement.sql, "SELECT ?1, ?2, ?1, 'a:b'");
        assert_eq!(statement.params, [Param::Integer(2), Param::Text("x".to_owned())]);
    }
}
