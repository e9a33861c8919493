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

    /// Binds the names that `sql` uses. A name without a value stays, and [`crate::Store`] refuses the statement.
    pub fn bind(&self, sql: &str) -> Statement {
        let mut statement = Statement { sql: String::with_capacity(sql.len()), params: Vec::new() };
        let mut bound: Vec<&str> = Vec::new();
        let mut rest = sql;
        while let Some((before, name, after)) = split_at_parameter(rest) {
            statement.sql.push_str(before);
            rest = after;
            let Some((_, value)) = self.0.iter().find(|(known, _)| *known == name) else {
                statement.sql.extend([":", name]);
                continue;
            };
            let index = bound.iter().position(|known| *known == name).unwrap_or_else(|| {
                bound.push(name);
                statement.params.push(value.clone());
                bound.len() - 1
            });
            let _ = write!(statement.sql, "?{}", index + 1);
        }
        statement.sql.push_str(rest);
        statement
    }
}

/// The text before the first `:name`, the name, and the text after it. String literals and `--` comments hold no names.
fn split_at_parameter(sql: &str) -> Option<(&str, &str, &str)> {
    let mut at = 0;
    loop {
        at += memchr::memchr3(b':', b'\'', b'-', sql.as_bytes().get(at..)?)?;
        let (before, rest) = sql.split_at_checked(at)?;
        if let Some(rest) = rest.strip_prefix(':') {
            let length = rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count();
            let (name, after) = rest.split_at_checked(length)?;
            return Some((before, name, after));
        }
        at += match rest.strip_prefix('\'') {
            Some(literal) => literal.find('\'')? + 2,
            None if rest.starts_with("--") => rest.find('\n')?,
            None => 1,
        };
    }
}

/// One SQL statement with numbered parameters.
#[derive(Clone, Debug)]
pub struct Statement {
    pub sql: String,
    pub params: Vec<Param>,
}

impl Statement {
    /// SQLite would give a name that is still in the text the value of a numbered parameter.
    pub(crate) fn check_bound(&self) -> Result<(), StoreError> {
        match split_at_parameter(&self.sql) {
            Some((_, name, _)) => {
                let start = crate::text::head(self.sql.trim_start(), 80);
                Err(StoreError::Failed(format!("the parameter :{name} has no value in the statement {start:?}")))
            }
            None => Ok(()),
        }
    }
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

    #[test]
    fn literals_and_comments_hold_no_names() {
        let statement = params!(id = 1).bind("SELECT 'it''s :id', 2 - :id -- :id isn't :other\n, :id");

        assert_eq!(statement.sql, "SELECT 'it''s :id', 2 - ?1 -- :id isn't :other\n, ?1");
        assert!(statement.check_bound().is_ok());
    }
}
