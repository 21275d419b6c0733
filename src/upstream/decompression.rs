//! Undoes a response's `Content-Encoding` in small steps, so that a size limit stops it before memory runs out.

use std::io::{self, Write};

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};
use bytes::{Buf, Bytes};
use flate2::write::MultiGzDecoder;
use flate2::{Decompress, FlushDecompress, Status};
use hyper::HeaderMap;
use hyper::header::{CONTENT_ENCODING, HeaderValue};

/// How many bytes one step produces at most. With gzip, it can be a little over twice that.
const STEP: usize = 32 << 10;
/// A body is compressed twice if a server and its proxy both do it. More than that is not read.
const MAX_CODINGS: usize = 2;
const GZIP_FIRST_BYTE: u8 = 0x1f;

pub(super) struct Decompressor {
    /// The `Content-Encoding` that is being undone.
    pub(super) header: Vec<HeaderValue>,
    /// The first stage takes the bytes as they came, and each other takes the output of the one before.
    stages: Vec<Stage>,
}

#[derive(Clone, Copy)]
enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Unsupported,
}

struct Stage {
    coding: Coding,
    /// This is chosen when the first byte arrives.
    decoder: Option<Decoder>,
    input: Bytes,
}

enum Decoder {
    /// The body is labelled as gzip, but is not.
    Plain,
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Deflate(Decompress),
    Brotli(Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>),
    Finished,
}

impl Decompressor {
    /// Returns `None` if the body is not compressed.
    pub(super) fn for_response(headers: &HeaderMap) -> Option<Box<Self>> {
        let values = headers.get_all(CONTENT_ENCODING);
        let names = values.iter().flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
        let mut codings: Vec<_> = names.filter_map(Coding::named).collect();
        if codings.len() > MAX_CODINGS {
            codings = vec![Coding::Unsupported];
        }
        let stages = codings.iter().rev().map(|&coding| Stage { coding, decoder: None, input: Bytes::new() });
        let header = || values.iter().cloned().collect();
        (!codings.is_empty()).then(|| Box::new(Self { header: header(), stages: stages.collect() }))
    }

    /// Takes the next chunk of the body. Call this only after [`Self::pop`] has returned `None`.
    pub(super) fn push(&mut self, chunk: Bytes) {
        if let Some(first) = self.stages.first_mut() {
            first.input = chunk;
        }
    }

    /// Does one step of the work and returns its output, which may be empty. `None` asks for more input.
    pub(super) fn pop(&mut self) -> io::Result<Option<Bytes>> {
        let mut next_input = None;
        for stage in self.stages.iter_mut().rev() {
            let output = stage.step()?;
            match (output, next_input) {
                (Some(output), None) => return Ok(Some(output)),
                (Some(output), Some(input)) => {
                    let input: &mut Bytes = input;
                    *input = output;
                    return Ok(Some(Bytes::new()));
                }
                (None, _) => next_input = Some(&mut stage.input),
            }
        }
        Ok(None)
    }

    /// Fails if the body has ended in the middle of the compressed data.
    pub(super) fn finish(&mut self) -> io::Result<()> {
        self.stages.iter_mut().try_for_each(|stage| match &mut stage.decoder {
            None | Some(Decoder::Plain | Decoder::Finished) => Ok(()),
            Some(Decoder::Gzip(decoder)) => decoder.try_finish(),
            Some(Decoder::Deflate(_) | Decoder::Brotli(_)) => Err(io::ErrorKind::UnexpectedEof.into()),
        })
    }
}

impl Coding {
    /// As in a browser, a word that names no coding is ignored. Some servers write `none` or a charset here.
    fn named(name: &[u8]) -> Option<Self> {
        match name.trim_ascii().to_ascii_lowercase().as_slice() {
            b"gzip" | b"x-gzip" => Some(Self::Gzip),
            b"deflate" => Some(Self::Deflate),
            b"br" => Some(Self::Brotli),
            b"zstd" | b"compress" | b"x-compress" | b"dcb" | b"dcz" => Some(Self::Unsupported),
            _ => None,
        }
    }

    fn decoder(self, first_byte: u8) -> io::Result<Decoder> {
        Ok(match self {
            Self::Gzip if first_byte != GZIP_FIRST_BYTE => Decoder::Plain,
            Self::Gzip => Decoder::Gzip(Box::new(MultiGzDecoder::new(Vec::new()))),
            // The standard asks for a zlib header, which some servers leave out.
            Self::Deflate => Decoder::Deflate(Decompress::new(first_byte & 0x8f == 0x08)),
            Self::Brotli => {
                let memory = StandardAlloc::default();
                Decoder::Brotli(Box::new(BrotliState::new_strict(memory, memory, memory)))
            }
            Self::Unsupported => return Err(io::Error::other("only gzip, deflate and br are supported")),
        })
    }
}

impl Stage {
    /// Returns `None` if the input is used up and all of its output has been returned.
    fn step(&mut self) -> io::Result<Option<Bytes>> {
        let decoder = match (&mut self.decoder, self.input.first()) {
            (Some(decoder), _) => decoder,
            (unset, Some(&first_byte)) => unset.insert(self.coding.decoder(first_byte)?),
            (None, None) => return Ok(None),
        };
        let (used, output) = decoder.decode(&self.input)?;
        self.input.advance(used);
        match (used, output.len(), self.input.len()) {
            (0, 0, 0) => Ok(None),
            (0, 0, _) => Err(io::Error::other("there is more data after its end")),
            _ => Ok(Some(output.into())),
        }
    }
}

impl Decoder {
    /// Returns how many bytes of `input` it has used, and what they gave.
    fn decode(&mut self, input: &[u8]) -> io::Result<(usize, Vec<u8>)> {
        let (used, output, is_finished) = match self {
            Self::Finished => (0, Vec::new(), true),
            Self::Plain => (input.len(), input.to_vec(), false),
            Self::Gzip(decoder) => {
                let used = decoder.write(input)?;
                decoder.flush()?;
                (used, std::mem::take(decoder.get_mut()), false)
            }
            Self::Deflate(decoder) => {
                let (before, mut output) = (decoder.total_in(), Vec::with_capacity(STEP));
                let status = decoder.decompress_vec(input, &mut output, FlushDecompress::None)?;
                ((decoder.total_in() - before) as usize, output, status == Status::StreamEnd)
            }
            Self::Brotli(state) => {
                let (mut used, mut written, mut output) = (0, 0, vec![0; STEP]);
                let result = BrotliDecompressStream(
                    &mut input.len(),
                    &mut used,
                    input,
                    &mut output.len(),
                    &mut written,
                    &mut output,
                    &mut 0,
                    state,
                );
                if matches!(result, BrotliResult::ResultFailure) {
                    return Err(io::ErrorKind::InvalidData.into());
                }
                output.truncate(written);
                (used, output, matches!(result, BrotliResult::ResultSuccess))
            }
        };
        if is_finished {
            *self = Self::Finished;
        }
        Ok((used, output))
    }
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};

    use super::*;

    fn decompressor(coding: &'static str) -> Box<Decompressor> {
        let headers = HeaderMap::from_iter([(CONTENT_ENCODING, HeaderValue::from_static(coding))]);
        Decompressor::for_response(&headers).unwrap()
    }

    fn feed(decompressor: &mut Decompressor, bytes: &[u8], chunk_size: usize) -> io::Result<Vec<u8>> {
        let mut all = Vec::new();
        for chunk in bytes.chunks(chunk_size) {
            decompressor.push(Bytes::copy_from_slice(chunk));
            while let Some(output) = decompressor.pop()? {
                assert!(output.len() <= 3 * STEP, "one step gave {} bytes", output.len());
                all.extend(output);
            }
        }
        Ok(all)
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
    }

    #[test]
    fn a_body_reads_the_same_wherever_it_is_cut_and_fails_if_its_end_is_missing() {
        let text = b"ab".repeat(100_000);
        let mut zlib = ZlibEncoder::new(Vec::new(), Compression::default());
        let mut bare = DeflateEncoder::new(Vec::new(), Compression::default());
        zlib.write_all(&text).and(bare.write_all(&text)).unwrap();
        for (coding, body) in [
            ("gzip", gzip(&text)),
            ("X-GZIP", [gzip(&text[..7]), gzip(&text[7..])].concat()),
            ("deflate", zlib.finish().unwrap()),
            ("deflate", bare.finish().unwrap()),
            ("br", BROTLI.to_vec()),
            ("br, identity, gzip", gzip(BROTLI)),
        ] {
            for chunk_size in [1, 2, 7, 100, usize::MAX] {
                let mut whole = decompressor(coding);
                assert!(feed(&mut whole, &body, chunk_size).unwrap() == text, "{coding}, {chunk_size}");
                whole.finish().unwrap();
            }
            let mut cut = decompressor(coding);
            let read = feed(&mut cut, &body[..body.len() - 2], 100);
            assert!(read.and_then(|_| cut.finish()).is_err(), "{coding}");
        }
    }

    #[test]
    fn all_that_a_stream_has_flushed_is_returned_at_once() {
        let (mut encoder, mut stream) =
            (GzEncoder::new(Vec::new(), Compression::default()), decompressor("gzip"));
        for length in [1, STEP, 5 * STEP + 1, 10] {
            let event = vec![b'x'; length];
            encoder.write_all(&event).and_then(|()| encoder.flush()).unwrap();
            assert!(feed(&mut stream, &std::mem::take(encoder.get_mut()), usize::MAX).unwrap() == event);
        }
    }

    /// The letters `ab`, 100,000 times.
    const BROTLI: &[u8] = &[91, 63, 13, 131, 95, 42, 76, 44, 46, 11, 3, 240, 9, 6, 4];
}
