//! A sliding view of a file, a pipe or a gzip stream.

use std::cell::Cell;
use std::io::{self, Cursor, Read};
use std::rc::Rc;

use flate2::read::MultiGzDecoder;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const READ_SIZE: usize = 128 << 10;

pub struct Window {
    source: Box<dyn Read>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    offset: u64,
}

impl Window {
    /// Unpacks `source` if it is gzip, and adds the bytes taken from it to `taken`.
    pub fn new(source: Box<dyn Read>, taken: Rc<Cell<u64>>) -> io::Result<Self> {
        let mut source = Counted { source, taken };
        let mut magic = Vec::new();
        let mut start = source.by_ref().take(GZIP_MAGIC.len() as u64);
        blocking(|| start.read_to_end(&mut magic))?;
        let packed = magic == GZIP_MAGIC;
        let whole = Cursor::new(magic).chain(source);
        let source: Box<dyn Read> =
            if packed { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) };
        Ok(Self { source, buffer: vec![0; READ_SIZE], start: 0, end: 0, offset: 0 })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Up to `radius` bytes to either side of where [`Self::bytes`] starts.
    pub fn around(&self, radius: usize) -> &[u8] {
        &self.buffer[self.start.saturating_sub(radius)..self.end.min(self.start + radius)]
    }

    /// Where [`Self::bytes`] starts in the unpacked stream.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn consume(&mut self, length: usize) {
        self.start += length;
        self.offset += length as u64;
    }

    /// Reads once, so that a pipe is served as it goes. False at the end of input.
    pub fn extend(&mut self) -> io::Result<bool> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
        }
        if self.end == self.buffer.len() {
            self.buffer.resize(self.end + READ_SIZE, 0);
        }
        loop {
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(length) => {
                    self.end += length;
                    return Ok(length > 0);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }
}

/// Waits out a quiet pipe.
pub fn blocking<T>(mut read: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match read() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => return result,
        }
    }
}

struct Counted {
    source: Box<dyn Read>,
    taken: Rc<Cell<u64>>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        self.taken.set(self.taken.get() + length as u64);
        Ok(length)
    }
}
