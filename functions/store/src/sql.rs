//! Binding named parameters, and decoding columns.
//!
//! Queries name their parameters (`:name`). D1 takes only numbered ones, so they are rewritten.

use std::fmt::Write;

use hookwake_core::ports::StoreError;
#[doc(hidden)]
pub use hookwake_core::sql::Param;
use hookwake_core::sql::Statement;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

/// Named values for one or more statements: `params!(id = message.id, now = now)`.
#[macro_export]
macro_rules! params {
    ($($name:ident = $value:expr),* $(,)?) => {
        $crate::sql::Params::new(vec![$((stringify!($name), $crate::sql::Param::of(&$value))),*])
    };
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

/// SQLite would give a name that is still in the text the value of a numbered parameter.
pub(crate) fn check_bound(statement: &Statement) -> Result<(), StoreError> {
    match split_at_parameter(&statement.sql) {
        Some((_, name, _)) => {
            let start = hookwake_core::text::head(statement.sql.trim_start(), 80);
            Err(StoreError::Failed(format!("the parameter :{name} has no value in the statement {start:?}")))
        }
        None => Ok(()),
    }
}

/// For `#[serde(deserialize_with)]` on a column that holds JSON text.
pub(crate) fn json_column<'de, D: Deserializer<'de>, T: DeserializeOwned>(column: D) -> Result<T, D::Error> {
    serde_json::from_str(&String::deserialize(column)?).map_err(serde::de::Error::custom)
}

/// For `#[serde(deserialize_with)]` on a column that holds 0 or 1.
pub(crate) fn flag_column<'de, D: Deserializer<'de>>(column: D) -> Result<bool, D::Error> {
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
        assert!(check_bound(&statement).is_ok());
    }
}
