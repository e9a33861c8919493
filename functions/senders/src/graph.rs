//! Microsoft Graph: the secret itself, in every change of a notification.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use hookwake_core::Secret;
use hookwake_core::body::without_bom;
use hookwake_core::event::{Event, EventPath, Found};
use serde_json::value::RawValue;

use crate::{Call, Handshake, ProofError, Scheme, Sender, Setup};

pub(crate) const SCHEME: Scheme = Scheme {
    name: "graph",
    label: "Microsoft Graph",
    setup: Setup {
        secret_from: None,
        steps: "Create the subscription with the URL as notificationUrl and the secret as clientState.",
    },
    is_for_scripts: false,
    hint_headers: &[],
    build: |_| Ok(Box::new(Graph)),
};

const PROOF: &str = "clientState";

struct Graph;

impl Sender for Graph {
    fn verify(&self, call: &Call<'_>, secret: &Secret) -> Result<(), ProofError> {
        let (mut changes, mut proved) = (0_usize, 0);
        let paths = [&EventPath::in_body(&["value", "*"]), &EventPath::in_body(&["value", "*", PROOF])];
        Event::select_in_json(&call.body, &paths, &mut |path, found| match path {
            0 => changes += 1,
            _ => proved += usize::from(found.as_string().is_some_and(|state| secret.matches(state.as_bytes()))),
        });
        match changes {
            0 => Err(ProofError::Missing("changes in a JSON body's value list".to_owned())),
            _ if proved == changes => Ok(()),
            _ => Err(ProofError::WrongClientState),
        }
    }

    fn proof_headers(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Values keep their text; only the order of keys and the space between them can change.
    fn without_proof(&self, body: Bytes) -> Option<Bytes> {
        type Object<'a> = BTreeMap<String, &'a RawValue>;
        let body = without_bom(&body);
        let mut notification: Object<'_> = serde_json::from_slice(&body).ok()?;
        let mut changes: Vec<Object<'_>> = serde_json::from_str(notification.get("value")?.get()).ok()?;
        changes.iter_mut().for_each(|change| _ = change.remove(PROOF));
        let changes = serde_json::value::to_raw_value(&changes).ok()?;
        notification.insert("value".to_owned(), &changes);
        serde_json::to_vec(&notification).ok().map(Bytes::from)
    }

    fn unproved_handshake(&self, call: &Call<'_>, _: &Secret) -> Option<Handshake> {
        call.query.get("validationToken").map(|token| Handshake::Echo(token.to_owned()))
    }

    /// A notification has an id only if every change in it has one, since two changes to a drive can look exactly alike.
    fn delivery_id(&self, event: &Event) -> Option<String> {
        let (mut changes, mut ids) = (0_usize, Vec::new());
        let paths = [&EventPath::in_body(&["value", "*"]), &EventPath::in_body(&["value", "*", "id"])];
        event.select(&paths, &mut |path, found| match path {
            0 => changes += 1,
            _ => ids.extend(Found::as_scalar(found)),
        });
        (ids.len() == changes).then(|| ids.join(" "))
    }

    fn deadline(&self) -> Option<Duration> {
        Some(Duration::from_secs(3))
    }
}
