//! Splits the output of a pipe into lines of limited length.

use bytes::{Bytes, BytesMut};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, Decoder};

/// Yields `None` for a line that is too long, and continues. The wrapped codec would end the stream.
pub(crate) struct LineCodec(AnyDelimiterCodec);

impl LineCodec {
    pub(crate) fn up_to(limit: usize) -> Self {
        Self(AnyDelimiterCodec::new_with_max_length(b"\n".to_vec(), Vec::new(), limit))
    }
}

impl Decoder for LineCodec {
    type Item = Option<Bytes>;
    type Error = std::io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> std::io::Result<Option<Self::Item>> {
        skip_long_line(self.0.decode(buffer))
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> std::io::Result<Option<Self::Item>> {
        skip_long_line(self.0.decode_eof(buffer))
    }
}

fn skip_long_line(
    decoded: Result<Option<Bytes>, AnyDelimiterCodecError>,
) -> std::io::Result<Option<Option<Bytes>>> {
    match decoded {
        Ok(line) => Ok(line.map(Some)),
        Err(AnyDelimiterCodecError::MaxChunkLengthExceeded) => Ok(Some(None)),
        Err(AnyDelimiterCodecError::Io(error)) => Err(error),
    }
}
