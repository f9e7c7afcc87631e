//! The end of a stream, in bounded memory.

pub struct Tail {
    bytes: Vec<u8>,
    kept: usize,
    most: usize,
    is_cut: bool,
}

impl Tail {
    /// Whenever it has more than `most` bytes, it drops all but the last `kept`.
    pub fn new(kept: usize, most: usize) -> Self {
        Self { bytes: Vec::new(), kept, most, is_cut: false }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        if self.bytes.len() > self.most {
            self.bytes.drain(..self.bytes.len() - self.kept);
            self.is_cut = true;
        }
    }

    /// From the start of a line where there is one, so that it does not begin inside a credential.
    pub fn text(&self) -> String {
        let start =
            if self.is_cut { memchr::memchr(b'\n', self.bytes.trim_ascii_end()).map_or(0, |end| end + 1) } else { 0 };
        String::from_utf8_lossy(&self.bytes[start..]).trim_end().to_owned()
    }
}
