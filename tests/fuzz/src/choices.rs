//! Bytes, read as the choices that make a case. Any bytes will do, and after the last every choice is the first.

pub(crate) struct Choices<'a>(std::slice::Iter<'a, u8>);

impl<'a> Choices<'a> {
    pub(crate) fn new(input: &'a [u8]) -> Self {
        Self(input.iter())
    }

    pub(crate) fn byte(&mut self) -> u8 {
        self.0.next().copied().unwrap_or(0)
    }

    pub(crate) fn below(&mut self, end: usize) -> usize {
        let high = if end > 256 { usize::from(self.byte()) << 8 } else { 0 };
        (high | usize::from(self.byte())) % end
    }

    pub(crate) fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    pub(crate) fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    pub(crate) fn list<T>(&mut self, most: usize, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.below(most + 1)).map(|_| item(self)).collect()
    }

    /// Mostly `words`, which are the parser's dictionary, with any bytes between them.
    pub(crate) fn bytes(&mut self, most: usize, words: &[&str]) -> Vec<u8> {
        self.list(most, |choices| if choices.one_in(6) { vec![choices.byte()] } else { choices.pick(words).into() })
            .concat()
    }

    pub(crate) fn text(&mut self, most: usize, words: &[&str]) -> String {
        String::from_utf8_lossy(&self.bytes(most, words)).into_owned()
    }

    /// Replaces some of `bytes`, or none, with others.
    pub(crate) fn damage(&mut self, bytes: &mut Vec<u8>, words: &[&str]) {
        let start = self.below(bytes.len() + 1);
        let end = bytes.len().min(start + self.pick(&[0, 1, 1, 2, 8, bytes.len()]));
        bytes.splice(start..end, self.bytes(3, words));
    }
}
