//! Moves a stream's pieces to and from S3. Each is compressed, and named by the hash of what it holds.

use std::collections::BTreeMap;
use std::io::{self, Read};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::Receiver;

use super::{Result, in_thread};
use crate::adapters::aws::CopyFolder;

pub const FOLDER: &str = "pieces/";
pub const LARGEST_PIECE: usize = 4 << 20;
/// One connection to S3 moves 50 to 90 MB a second.
const AT_ONCE: usize = 8;
/// The quickest of zstd's usual levels, since a checkpoint hardly shrinks.
const LEVEL: i32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Piece {
    pub hash: String,
    /// In S3.
    pub size: u64,
}

/// Sends those that are not among `stored` at the right size. Returns them all, in order.
pub async fn upload(
    folder: &CopyFolder,
    stored: &BTreeMap<String, u64>,
    mut pieces: Receiver<Vec<u8>>,
) -> Result<Vec<Piece>> {
    let send = async |bytes: Vec<u8>| {
        let pack = move || {
            Ok((
                blake3::hash(&bytes).to_string(),
                zstd::bulk::compress(&bytes, LEVEL).map_err(|error| error.to_string())?,
            ))
        };
        let (hash, packed) = in_thread(pack).await?;
        let size = packed.len() as u64;
        if stored.get(&hash) != Some(&size) {
            folder.put(&format!("{FOLDER}{hash}"), packed).await?;
        }
        Ok(Piece { hash, size })
    };
    stream::poll_fn(move |context| pieces.poll_recv(context)).map(send).buffered(AT_ONCE).try_collect().await
}

/// Each piece in order, checked against its name.
pub fn download<'a>(folder: &'a CopyFolder, pieces: &'a [Piece]) -> impl Stream<Item = Result<Vec<u8>>> {
    let fetch = async |piece: &Piece| {
        let packed = folder.get(&format!("{FOLDER}{}", piece.hash), 2 * LARGEST_PIECE).await?;
        let hash = piece.hash.clone();
        in_thread(move || {
            let bytes = zstd::bulk::decompress(&packed, LARGEST_PIECE).ok();
            let whole = bytes.filter(|bytes| blake3::hash(bytes).to_string() == hash);
            whole.ok_or_else(|| format!("the copy's {FOLDER}{hash} is damaged"))
        })
        .await
    };
    stream::iter(pieces).map(fetch).buffered(AT_ONCE)
}

/// The pieces as one stream again. An empty piece ends it, so that a download which stops short is an error and not an end.
pub struct Joined {
    pub pieces: Receiver<Vec<u8>>,
    pub current: io::Cursor<Vec<u8>>,
}

impl Read for Joined {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            let next = self.pieces.blocking_recv().ok_or_else(|| io::Error::other("the download has stopped"))?;
            self.current = io::Cursor::new(next);
        }
        self.current.read(buffer)
    }
}
