//! Finds many paths in JSON text at once, without building a tree of it.
//!
//! Paths that start alike share a branch, so the cost depends on the size of the text and the
//! depth of the paths, and not on how many there are.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserializer as _;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::path::WILDCARD;
use super::value::LossyString;
use super::{EventPath, Found};

#[derive(Default)]
pub(super) struct Branch<'p> {
    /// The indexes of the paths that end here.
    ends: Vec<usize>,
    children: BTreeMap<&'p str, Branch<'p>>,
}

impl<'p> Branch<'p> {
    pub(super) fn of(paths: &[&'p EventPath]) -> Self {
        let mut root = Self::default();
        for (index, path) in paths.iter().enumerate() {
            let leaf = path.segments().iter().fold(&mut root, |branch, key| branch.children.entry(key).or_default());
            leaf.ends.push(index);
        }
        root
    }

    pub(super) fn take(&mut self, key: &str) -> Option<Self> {
        self.children.remove(key)
    }

    pub(super) fn search<'a>(&self, value: Found<'a>, found: &mut dyn FnMut(usize, Found<'a>)) {
        for &index in &self.ends {
            found(index, value);
        }
        let (Found::Json(json), false) = (value, self.children.is_empty()) else { return };
        if json.starts_with('{') {
            let members = Deserializer::from_str(json).deserialize_map(Members(self)).unwrap_or_default();
            for (branch, member) in members.into_values() {
                branch.search(Found::Json(member), found);
            }
        } else if json.starts_with('[') {
            self.search_items(json, found);
        }
    }

    fn search_items<'a>(&self, json: &'a str, found: &mut dyn FnMut(usize, Found<'a>)) {
        let every = self.children.get(WILDCARD);
        // `1` and `01` are two branches, and name one item.
        let mut numbered: BTreeMap<usize, Vec<&Self>> = BTreeMap::new();
        for (index, branch) in self.children.iter().filter_map(|(key, branch)| Some((key.parse().ok()?, branch))) {
            numbered.entry(index).or_default().push(branch);
        }
        let mut position = 0;
        for_each_item(json, &mut |item| {
            for branch in every.iter().chain(numbered.get(&position).into_iter().flatten()) {
                branch.search(item, found);
            }
            position += 1;
        });
    }
}

pub(super) fn for_each_item<'a>(array: &'a str, visit: &mut dyn FnMut(Found<'a>)) {
    // The text was validated when the event was parsed.
    let _ = Deserializer::from_str(array).deserialize_seq(Items(visit));
}

/// Collects the members that a branch asks for. Of a repeated key the last counts, as it will for
/// the agent that parses the event file.
struct Members<'b, 'p>(&'b Branch<'p>);

impl<'de, 'b, 'p> Visitor<'de> for Members<'b, 'p> {
    type Value = BTreeMap<&'p str, (&'b Branch<'p>, &'de str)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut wanted = BTreeMap::new();
        while let Some(key) = object.next_key_seed(LossyString)? {
            let member: &RawValue = object.next_value()?;
            if let Some((key, branch)) = self.0.children.get_key_value(&*key) {
                wanted.insert(*key, (branch, member.get()));
            }
        }
        Ok(wanted)
    }
}

struct Items<'v, 'de>(&'v mut dyn FnMut(Found<'de>));

impl<'de> Visitor<'de> for Items<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        while let Some(item) = array.next_element::<&RawValue>()? {
            (self.0)(Found::Json(item.get()));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::super::Event;
    use super::*;

    #[test]
    fn two_spellings_of_an_index_both_find_its_item() {
        let paths = [&EventPath::in_body(&["1", "a"]), &EventPath::in_body(&["01", "b"])];
        let mut found = BTreeMap::new();
        Event::select_in_json(&Bytes::from(r#"[0,{"a":2,"b":3}]"#), &paths, &mut |index, value| {
            found.insert(index, value.render(usize::MAX).into_owned());
        });

        assert_eq!(Vec::from_iter(found.into_values()), ["2", "3"]);
    }
}
