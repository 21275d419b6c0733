//! Lines of bounded length from a pipe.

use bytes::{Bytes, BytesMut};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, Decoder};

/// Gives `None` for a line past the limit and goes on with the next, where the codec that it wraps
/// would end the stream.
pub(crate) struct Lines(AnyDelimiterCodec);

impl Lines {
    pub(crate) fn up_to(limit: usize) -> Self {
        Self(AnyDelimiterCodec::new_with_max_length(b"\n".to_vec(), Vec::new(), limit))
    }
}

impl Decoder for Lines {
    type Item = Option<Bytes>;
    type Error = std::io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> std::io::Result<Option<Self::Item>> {
        going_on(self.0.decode(buffer))
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> std::io::Result<Option<Self::Item>> {
        going_on(self.0.decode_eof(buffer))
    }
}

fn going_on(
    decoded: Result<Option<Bytes>, AnyDelimiterCodecError>,
) -> std::io::Result<Option<Option<Bytes>>> {
    match decoded {
        Ok(line) => Ok(line.map(Some)),
        Err(AnyDelimiterCodecError::MaxChunkLengthExceeded) => Ok(Some(None)),
        Err(AnyDelimiterCodecError::Io(error)) => Err(error),
    }
}
