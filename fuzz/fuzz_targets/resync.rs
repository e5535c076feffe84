//! Late starts and gaps. The transcript checks that frames stay in order and match the stream.
#![no_main]

use natsleuth::internals::{Decoder, Side, sender};
use natsleuth_fuzz::transcript::Transcript;

/// Whether the client sent it, its bytes, and perhaps a gap after it, perhaps of known length.
type Read<'a> = (bool, &'a [u8], Option<Option<u8>>);

libfuzzer_sys::fuzz_target!(|input: (bool, Vec<Read<'_>>)| {
    let (from_start, reads) = input;
    let (mut decoder, mut transcript) = (Decoder::new(from_start), Transcript::default());
    for (is_client, bytes, gap) in reads {
        let from = if is_client { Side::Client } else { Side::Server };
        sender(bytes);
        decoder.feed(from, bytes, &mut transcript);
        decoder.unfinished(from);
        if let Some(length) = gap {
            decoder.gap(from, length.map(u64::from), &mut transcript);
        }
    }
});
