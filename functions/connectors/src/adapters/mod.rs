//! One file for each adapter: the fields of its `config`, the rules between them, and the open connector that they give.

pub mod amc;
pub mod chat;
pub mod missy;
pub mod webhook;
