//! Splits the output of a pipe into lines of limited length.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

/// How much is read from the pipe at a time.
const CHUNK_SIZE: usize = 64 << 10;

pub(crate) struct LineReader<R> {
    pipe: BufReader<R>,
    limit: usize,
}

#[derive(Debug, PartialEq)]
pub(crate) struct LineTooLong;

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub(crate) fn new(pipe: R, limit: usize) -> Self {
        Self { pipe: BufReader::with_capacity(CHUNK_SIZE, pipe), limit }
    }

    /// Returns the next line without its line feed, or `None` at the end of the pipe. A line that is too
    /// long is never held whole. It is shown to `on_skipped` in pieces instead.
    pub(crate) async fn next(
        &mut self,
        mut on_skipped: impl FnMut(&[u8]),
    ) -> io::Result<Option<Result<Vec<u8>, LineTooLong>>> {
        let mut line = self.read_piece(self.limit.saturating_add(1)).await?;
        if line.is_empty() {
            return Ok(None);
        }
        if line.pop_if(|last| *last == b'\n').is_some() || line.len() <= self.limit {
            return Ok(Some(Ok(line)));
        }
        loop {
            for piece in line.chunks(CHUNK_SIZE) {
                on_skipped(piece);
                tokio::task::yield_now().await;
            }
            if line.last().is_none_or(|last| *last == b'\n') {
                return Ok(Some(Err(LineTooLong)));
            }
            line = self.read_piece(CHUNK_SIZE).await?;
        }
    }

    /// Reads up to and including the next line feed, but no more than `length` bytes.
    async fn read_piece(&mut self, length: usize) -> io::Result<Vec<u8>> {
        // Short lines come from the buffer without any wait, so a flood of them has to give way here.
        tokio::task::coop::consume_budget().await;
        let mut piece = Vec::new();
        (&mut self.pipe).take(length as u64).read_until(b'\n', &mut piece).await?;
        Ok(piece)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_long_line_is_skipped_in_pieces_and_its_neighbours_are_whole() {
        let long = "x".repeat(3 * CHUNK_SIZE);
        let text = format!("1234\n12345\n\n{long}\nend");
        let (mut reader, mut lines, mut skipped) = (LineReader::new(text.as_bytes(), 4), vec![], vec![]);
        while let Some(line) = reader.next(|piece| skipped.push(piece.to_vec())).await.unwrap() {
            lines.push(line.ok().map(|line| String::from_utf8(line).unwrap()));
        }
        assert_eq!(lines, [Some("1234"), None, Some(""), None, Some("end")].map(|it| it.map(String::from)));
        assert_eq!(skipped.concat(), format!("12345\n{long}\n").as_bytes());
        assert!(skipped.iter().all(|piece| piece.len() <= CHUNK_SIZE));
    }
}
