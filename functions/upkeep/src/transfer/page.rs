//! Some rows of one table, as they travel and as the file keeps them.

use std::collections::BTreeSet;

use hookwake_core::ApiError;
use hookwake_core::text::quoted;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::tables::{self, Table};

/// D1 takes 100, and an import's guard needs two.
const MOST_PARAMETERS: usize = 98;
/// D1 takes 50, and the token, the guard and a first request's migration need some.
const MOST_INSERTS: usize = 30;

pub(crate) type Row = Map<String, Value>;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = TablePage)]
pub struct Page {
    pub table: String,
    pub columns: Vec<String>,
    /// Each has a text, a number or null for every column.
    pub rows: Vec<Vec<Value>>,
}

impl Page {
    pub(crate) fn of(table: &Table, rows: Vec<Row>) -> Self {
        let columns: Vec<String> = BTreeSet::from_iter(rows.iter().flat_map(Map::keys)).into_iter().cloned().collect();
        let values = |mut row: Row| columns.iter().map(|column| row.remove(column).unwrap_or_default()).collect();
        Self { table: table.name.to_owned(), rows: rows.into_iter().map(values).collect(), columns }
    }

    pub(crate) fn into_rows(self) -> Vec<Row> {
        self.rows.into_iter().map(|values| self.columns.iter().cloned().zip(values).collect()).collect()
    }

    /// Its table, if it has the shape of rows of that. The columns' names go into SQL.
    pub fn check(&self) -> Result<&'static Table, ApiError> {
        let table = tables::named(&self.table)?;
        let is_name = |name: &&String| {
            name.starts_with(|c: char| c.is_ascii_lowercase())
                && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
        };
        if let Some(odd) = self.columns.iter().find(|name| !is_name(name)) {
            return Err(ApiError::invalid_field("columns", format!("{} is not a column's name", quoted(odd))));
        }
        if !table.key.iter().all(|key| self.columns.iter().any(|column| column == key)) {
            return Err(ApiError::invalid_field("columns", "they lack the table's key"));
        }
        let is_scalar = |value: &Value| value.is_null() || value.is_number() || value.is_string();
        if !self.rows.iter().all(|row| row.len() == self.columns.len() && row.iter().all(is_scalar)) {
            return Err(ApiError::invalid_field("rows", "each must have a text, a number or null for every column"));
        }
        Ok(table)
    }

    /// The pieces that one request each can import.
    pub fn pieces(&self) -> impl Iterator<Item = Self> {
        let piece =
            |rows: &[Vec<Value>]| Self { table: self.table.clone(), columns: self.columns.clone(), rows: rows.into() };
        self.rows.chunks(self.rows_a_request()).map(piece)
    }

    pub(crate) fn rows_a_request(&self) -> usize {
        self.rows_an_insert() * MOST_INSERTS
    }

    /// With room for a column that the import adds.
    pub(crate) fn rows_an_insert(&self) -> usize {
        (MOST_PARAMETERS / (self.columns.len() + 1)).max(1)
    }

    /// The greatest key of a delivery here.
    pub fn last_delivery(&self) -> Option<i64> {
        let key = self.columns.iter().position(|column| column == "key").filter(|_| self.table == "deliveries")?;
        self.rows.iter().filter_map(|row| row.get(key)?.as_i64()).max()
    }
}

pub(crate) fn text_in<'a>(row: &'a Row, column: &str) -> Option<&'a str> {
    row.get(column)?.as_str()
}
