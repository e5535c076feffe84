//! What pcapng allows, written by hand since no one writer does it all.

use nom::number::Endianness::{self, Big, Little};

use super::*;

struct Writer {
    order: Endianness,
    bytes: Vec<u8>,
}

impl Writer {
    fn section(order: Endianness) -> Self {
        let mut writer = Self { order, bytes: Vec::new() };
        let version = [writer.number::<2>(1), writer.number::<2>(0)].concat();
        let (mark, comment) = (writer.number::<4>(0x1a2b_3c4d), writer.option(1, b"caf\xe9"));
        writer.block(0x0a0d_0d0a, &[&mark, &version, &[0xff; 8], &comment]);
        writer
    }

    fn number<const N: usize>(&self, value: u64) -> Vec<u8> {
        match self.order {
            Big => value.to_be_bytes()[8 - N..].to_vec(),
            _ => value.to_le_bytes()[..N].to_vec(),
        }
    }

    fn option(&self, code: u64, value: &[u8]) -> Vec<u8> {
        [self.number::<2>(code), self.number::<2>(value.len() as u64), padded(value)].concat()
    }

    fn block(&mut self, kind: u64, parts: &[&[u8]]) {
        let body: Vec<_> = parts.iter().flat_map(|part| padded(part)).collect();
        let length = self.number::<4>(body.len() as u64 + 12);
        self.bytes.extend([self.number::<4>(kind), length.clone(), body, length].concat());
    }

    fn interface(&mut self, snap_length: u64, options: &[u8]) {
        let raw_ip = [self.number::<2>(101), self.number::<2>(7)].concat();
        self.block(1, &[&raw_ip, &self.number::<4>(snap_length), options]);
    }

    /// On the first interface, where the enhanced (6) and the obsolete (2) block are laid out alike.
    fn packet(&mut self, kind: u64, ticks: u64, packet: &[u8]) {
        let length = packet.len() as u64;
        let header = [0, ticks >> 32, ticks, length, length].map(|it| self.number::<4>(it));
        self.block(kind, &[&header.concat(), packet, &self.option(1, b"\xff")]);
    }

    fn secrets(&mut self, kind: u64, text: &str) {
        let header = [kind, text.len() as u64].map(|it| self.number::<4>(it));
        self.block(10, &[&header.concat(), text.as_bytes()]);
    }
}

fn padded(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn exchange() -> Vec<Vec<u8>> {
    Wire::open(7).send(Client, "ask").send(Server, "answer").packets.clone()
}

#[test]
fn any_resolution_and_offset_in_either_byte_order() {
    // Each is 1.5 s, but for the resolutions that cannot say so.
    let stamps = [
        (0, 1, 1000),
        (3, 1500, 1500),
        (12, 1_500_000_000_000, 1500),
        (0x81, 3, 1500),
        (0x80 + 40, 3 << 39, 1500),
        (127, u64::MAX, 0),
    ];
    for (order, offset) in [(Little, 1000), (Big, 1000), (Big, -1_i64)] {
        for (resolution, ticks, millis) in stamps {
            let mut file = Writer::section(order);
            let offset_option = file.option(14, &file.number::<8>(offset.cast_unsigned()));
            file.interface(0, &[file.option(9, &[resolution]), offset_option].concat());
            file.packet(6, ticks, &exchange()[0]);
            let time = summary_of(&saved(&file.bytes)).first_packet.unwrap();
            let expected = (millis + offset * 1000).max(0).cast_unsigned();
            assert_eq!(time.unix_nanos(), expected * 1_000_000, "{order:?} {resolution}");
        }
    }
}

#[test]
fn every_kind_of_packet_block_and_each_in_a_section_of_its_own() {
    let mut joined = Vec::new();
    for (number, packet) in exchange().iter().enumerate() {
        let mut file = Writer::section([Little, Big][number % 2]);
        file.interface(0, &[]);
        file.block(4, &[b"a name resolution block that makes no sense"]);
        match [6, 2, 3][number % 3] {
            3 => file.block(3, &[&file.number::<4>(packet.len() as u64), packet]),
            kind => file.packet(kind, 0, packet),
        }
        joined.extend(file.bytes);
    }
    assert_eq!(story_of(&[saved(&joined)]), "open 50000, client ask, server answer, finish");
}

#[test]
fn a_simple_block_s_padding_is_no_payload() {
    let mut file = Writer::section(Little);
    file.interface(43, &[]);
    for packet in exchange() {
        file.block(3, &[&file.number::<4>(packet.len() as u64), &packet[..packet.len().min(43)]]);
    }
    let story = story_of(&[saved(&file.bytes)]);
    assert_eq!(story, "open 50000, client ask, server ans, server lost Some(3), finish");
}

#[test]
fn tls_secrets_come_once_in_order_and_before_what_follows_them() {
    const TLS: u64 = 0x544c_534b;
    let (mut file, packets) = (Writer::section(Big), exchange());
    file.secrets(TLS, "first");
    file.secrets(0x5747_4b4c, "WireGuard's");
    file.interface(0, &[]);
    packets[..3].iter().for_each(|packet| file.packet(6, 0, packet));
    file.secrets(TLS, "second");
    packets[3..].iter().for_each(|packet| file.packet(6, 0, packet));
    let (file, told) = (saved(&file.bytes), std::cell::RefCell::new(Vec::new()));
    let tell = |text: &[u8]| told.borrow_mut().push(String::from_utf8_lossy(text).into_owned());
    let each = |record: Record<'_>| {
        if let Step::Input(Input::Bytes { bytes, .. }) = record.step {
            tell(bytes);
        }
    };
    read_within(&Memory::default(), &[file.path().to_owned()], drop, tell, each).unwrap();
    assert_eq!(told.into_inner(), ["first", "second", "ask", "answer"]);
}

#[test]
fn no_changed_byte_or_early_end_causes_a_panic() {
    let mut file = Writer::section(Little);
    file.secrets(0x544c_534b, "keys");
    file.interface(0, &[file.option(9, &[9]), file.option(14, &[1; 8])].concat());
    exchange().iter().zip([6, 2, 6, 2, 6]).for_each(|(it, kind)| file.packet(kind, 5, it));
    let whole = format::count_records(&file.bytes);
    for at in 0..file.bytes.len() {
        assert!(format::count_records(&file.bytes[..at]) < whole);
        for byte in [0, 0x0c, 0x80, 0xff] {
            let mut changed = file.bytes.clone();
            changed[at] = byte;
            assert!(format::count_records(&changed) <= whole);
        }
    }
}
