//! The text in an `attributedBody`, which is an archived `NSAttributedString`.

const HEADER: &[u8] = b"\x04\x0bstreamtyped";
const CLASS: &[u8] = b"NSString";
/// The type code of a string, which its length follows.
const STRING: u8 = b'+';

pub(super) fn text(archive: &[u8]) -> Option<String> {
    let archive = archive.strip_prefix(HEADER)?;
    let class = archive.windows(CLASS.len()).position(|window| window == CLASS)?;
    let rest = archive.get(class + CLASS.len()..)?;
    let code = rest.iter().take(8).position(|byte| *byte == STRING)?;
    // The length must be used, because the byte that ends the string can also occur inside it.
    let (length, rest) = match rest.get(code + 1..)? {
        [0x81, a, b, rest @ ..] => (u16::from_le_bytes([*a, *b]).into(), rest),
        [0x82, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        [length @ ..=0x7f, rest @ ..] => ((*length).into(), rest),
        _ => return None,
    };
    Some(String::from_utf8_lossy(rest.get(..length as usize)?).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive(text: &str) -> Vec<u8> {
        let length = match text.len() {
            short @ ..0x80 => vec![short as u8],
            medium @ ..0x8000 => [&[0x81][..], &(medium as u16).to_le_bytes()].concat(),
            long => [&[0x82][..], &(long as u32).to_le_bytes()].concat(),
        };
        [HEADER, b"\x81\xe8\x03\x84\x84\x08NSString\x01\x94\x84\x01+", &length, text.as_bytes(), b"\x86\x84"].concat()
    }

    #[test]
    fn a_text_of_any_length_comes_out_whole() {
        for count in [0, 1, 14, 43, 300, 20_000] {
            let said = "→".repeat(count);
            assert_eq!(text(&archive(&said)), Some(said));
        }
    }

    #[test]
    fn a_damaged_archive_gives_no_more_than_it_holds() {
        let (whole, mut random) = (archive(&"→".repeat(100)), fastrand::Rng::with_seed(1));
        for end in 0..whole.len() - 2 {
            assert_eq!(text(&whole[..end]), None);
        }
        for _ in 0..2000 {
            let mut damaged = whole.clone();
            damaged[random.usize(..48)] = random.u8(..);
            assert!(text(&damaged).is_none_or(|text| text.chars().count() < whole.len()));
        }
    }
}
