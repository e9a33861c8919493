pub(crate) mod automations;
pub(crate) mod call;
pub(crate) mod calls;
pub(crate) mod channel;
mod chart;
mod connector_form;
pub(crate) mod connectors;
pub(crate) mod overview;
pub(crate) mod trial;
