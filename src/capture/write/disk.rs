//! One pcapng file, on a disk that may fill up.

use std::collections::VecDeque;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use pcap_file::DataLink;
use pcap_file::pcapng::PcapNgWriter;
use pcap_file::pcapng::blocks::enhanced_packet::{EnhancedPacketBlock, EnhancedPacketOption};
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption, InterfaceTsResolution,
};
use pcap_file::pcapng::blocks::opt_common::CommonOption;
use pcap_file::pcapng::blocks::section_header::{SectionHeaderBlock, SectionHeaderOption};

use super::packet::Packet;

pub const OWNER_ONLY: u32 = 0o600;
const SNAP_LENGTH: u32 = 262_144;
const APPLICATION: &str = concat!("natsleuth ", env!("CARGO_PKG_VERSION"));

#[derive(Debug, thiserror::Error)]
pub enum CreateError {
    #[error("{} exists; choose another name, or add --overwrite", .0.display())]
    Exists(PathBuf),
    #[error("cannot write {}: {cause}", .path.display())]
    Unwritable { path: PathBuf, cause: io::Error },
}

impl CreateError {
    pub fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self::Unwritable { path: path.to_owned(), cause }
    }
}

pub struct Disk {
    file: File,
    /// Encodes into the bytes that the file has yet to take.
    encoder: PcapNgWriter<Vec<u8>>,
    frame: Vec<u8>,
    written: u64,
    /// Where the last block that is wholly in the file ends, then where each later one will.
    block_ends: VecDeque<u64>,
}

impl Disk {
    pub fn create(path: &Path, overwrite: bool) -> Result<Self, CreateError> {
        // A pipe or a device has no content to lose.
        let special = path.metadata().is_ok_and(|found| !found.is_file());
        let mut options = File::options();
        options
            .write(true)
            .mode(OWNER_ONLY)
            .create(true)
            .truncate(true)
            .create_new(!overwrite && !special);
        let file = options.open(path).map_err(|cause| match cause.kind() {
            io::ErrorKind::AlreadyExists => CreateError::Exists(path.to_owned()),
            _ => CreateError::at(path)(cause),
        })?;
        if overwrite && !special {
            file.set_permissions(Permissions::from_mode(OWNER_ONLY))
                .map_err(CreateError::at(path))?;
        }
        let encoder = header().map_err(CreateError::at(path))?;
        let block_ends = [0, encoder.get_ref().len() as u64].into();
        Ok(Self { file, encoder, frame: Vec::new(), written: 0, block_ends })
    }

    /// The file's size once it is flushed.
    pub fn size(&self) -> u64 {
        self.written + self.unwritten() as u64
    }

    pub fn unwritten(&self) -> usize {
        self.encoder.get_ref().len()
    }

    pub fn append(&mut self, packet: Packet) -> io::Result<()> {
        self.frame.clear();
        packet.write(&mut self.frame)?;
        let absent = if packet.placeholder { packet.payload.len() } else { 0 };
        let comment =
            |text: String| EnhancedPacketOption::Common(CommonOption::Comment(text.into()));
        let block = EnhancedPacketBlock {
            interface_id: 0,
            timestamp: Duration::from_nanos(packet.time.unix_nanos()),
            original_len: self.frame.len() as u32,
            data: self.frame[..self.frame.len() - absent].into(),
            options: packet.comments.into_iter().map(comment).collect(),
        };
        self.encoder.write_pcapng_block(block).map_err(io::Error::other)?;
        self.block_ends.push_back(self.size());
        Ok(())
    }

    /// After an error, a later call goes on where this one stopped.
    pub fn flush(&mut self) -> io::Result<()> {
        while self.unwritten() > 0 {
            let length = match self.file.write(self.encoder.get_ref()) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(length) => length,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            };
            self.encoder.get_mut().drain(..length);
            self.written += length as u64;
            let whole = self.block_ends.partition_point(|&end| end <= self.written);
            self.block_ends.drain(..whole.saturating_sub(1));
        }
        Ok(())
    }
}

/// Leaves no half-written block behind, which would make Wireshark call the file damaged.
impl Drop for Disk {
    fn drop(&mut self) {
        if let Some(&whole) = self.block_ends.front()
            && whole < self.written
            && let Err(error) = self.file.set_len(whole)
        {
            tracing::debug!("a capture ends in part of a packet: {error}");
        }
    }
}

fn header() -> io::Result<PcapNgWriter<Vec<u8>>> {
    let section = SectionHeaderBlock {
        options: vec![SectionHeaderOption::UserApplication(APPLICATION.into())],
        ..SectionHeaderBlock::default()
    };
    let interface = InterfaceDescriptionBlock {
        linktype: DataLink::ETHERNET,
        snaplen: SNAP_LENGTH,
        options: vec![InterfaceDescriptionOption::IfTsResol(InterfaceTsResolution::NANO)],
    };
    let mut encoder =
        PcapNgWriter::with_section_header(Vec::new(), section).map_err(io::Error::other)?;
    encoder.write_pcapng_block(interface).map_err(io::Error::other)?;
    Ok(encoder)
}
