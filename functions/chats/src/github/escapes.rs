//! Markdown's other ways to write a character. A mention is made of what is shown, not of what is written.

/// The named entities that can stand for a part of a mention.
const NAMED: [(&str, char); 5] =
    [("commat;", '@'), ("sol;", '/'), ("lowbar;", '_'), ("UnderBar;", '_'), ("fjlig;", 'f')];

/// The first character that a text shows, and the text after it.
pub(super) fn first_shown(text: &str) -> Option<(char, &str)> {
    let (first, rest) = split_first(text)?;
    let meant = match first {
        '\\' => split_first(rest).filter(|(escaped, _)| escaped.is_ascii_punctuation()),
        '&' => entity(rest),
        _ => None,
    };
    meant.or(Some((first, rest)))
}

fn split_first(text: &str) -> Option<(char, &str)> {
    let mut chars = text.chars();
    Some((chars.next()?, chars.as_str()))
}

fn entity(text: &str) -> Option<(char, &str)> {
    let Some(number) = text.strip_prefix('#') else {
        return NAMED.into_iter().find_map(|(name, c)| Some((c, text.strip_prefix(name)?)));
    };
    let (radix, number) = number.strip_prefix(['x', 'X']).map_or((10, number), |number| (16, number));
    let (digits, rest) = number.split_at(number.find(|c: char| !c.is_digit(radix))?);
    Some((char::from_u32(u32::from_str_radix(digits, radix).ok()?)?, rest.strip_prefix(';')?))
}
