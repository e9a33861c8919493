//! iMessage's `attributedBody`: a text comes out whole or not at all, and is never made up.

use crate::choices::Choices;
use crate::typedstream::text;

const START: &[u8] = b"\x04\x0bstreamtyped\x81\xe8\x03\x84\x01@\x84\x84\x84";
/// The classes of the archived object and of its string, up to the string's type code.
const CLASSES: [&[u8]; 2] = [
    b"\x12NSAttributedString\x00\x84\x84\x08NSObject\x00\x85\x92\x84\x84\x84\x08NSString\x01\x94\x84\x01+",
    b"\x19NSMutableAttributedString\x00\x84\x84\x12NSAttributedString\x00\x84\x84\x08NSObject\x00\x85\
      \x92\x84\x84\x84\x0fNSMutableString\x01\x84\x84\x08NSString\x01\x95\x84\x01+",
];
/// The last two are written with the bytes that announce a length and end a string.
const WORDS: &[&str] = &["a", "+", "NSString", "\x04\x0bstreamtyped", "\0", "\u{fffc}", "😀", "\u{81}\u{82}", "→"];

pub fn check(input: &[u8]) -> &'static str {
    let choices = &mut Choices::new(input);
    let edge: usize =
        if choices.one_in(16) { choices.pick(&[0x8000, 0x1_0000]) } else { choices.pick(&[0, 0x80, 0x100]) };
    let said = "x".repeat(edge.saturating_sub(choices.below(16))) + &choices.text(8, WORDS);
    let (kind, length) = match said.len() {
        short @ ..0x80 => ("short", vec![short as u8]),
        medium @ ..0x8000 => ("medium", [&[0x81][..], &(medium as u16).to_le_bytes()].concat()),
        long => ("long", [&[0x82][..], &(long as u32).to_le_bytes()].concat()),
    };
    let mut opening = [START, choices.pick(&CLASSES), &length].concat();
    let rest = [said.as_bytes(), b"\x86\x84", &choices.bytes(8, WORDS)].concat();
    let (whole, end) = ([&opening[..], &rest].concat(), opening.len() + said.len());
    assert_eq!(text(&whole).as_ref(), Some(&said));
    for cut in [end - 1, choices.below(end)] {
        assert_eq!(text(&whole[..cut]), None, "the first {cut} bytes of {end}");
    }
    if !choices.one_in(2) {
        return kind;
    }
    choices.damage(&mut opening, WORDS);
    let damaged = [opening, rest].concat();
    let Some(found) = text(&damaged) else { return "refused" };
    assert!(damaged.starts_with(b"\x04\x0bstreamtyped"));
    assert!(String::from_utf8_lossy(&damaged).contains(found.trim_matches('\u{fffd}')), "{found:?}");
    "damaged"
}
