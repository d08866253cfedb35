//! The guest's side of docs/abi.md. It is public only for `register!`.

use crate::module::Program;
use crate::{Content, Error, Fields, Header, Message, Module, Output, Time, Verdict, host};

const HEAD_SIZE: usize = 24;
const RECORD_SIZE: usize = 56;
const HEADER_SIZE: usize = 16;
pub(crate) const NIL: u32 = u32::MAX;

const DONE: u32 = 0;
const MATCHED: u32 = 1;
const FAILED: u32 = 2;
const BAD_ARGUMENTS: u32 = 3;

const KEEP_KEY: u64 = 1;
const KEEP_VALUE: u64 = 2;
const KEEP_HEADERS: u64 = 4;

/// A status, with its payload or error text.
pub(crate) type Outcome = (u32, Option<Vec<u8>>);

pub(crate) fn bad_arguments(error: &Error) -> Outcome {
    (BAD_ARGUMENTS, Some(error.to_string().into()))
}

/// The state of a module between calls. The exports that `register!` makes call its methods.
pub struct Guest {
    program: Program,
    batch: Vec<u8>,
    output: Option<Vec<u8>>, // the host reads it after the call
}

impl Guest {
    pub fn new<Answer>(module: impl FnOnce() -> Module<Answer>) -> Self {
        host::log_panics();
        Self { program: module().program, batch: Vec::new(), output: None }
    }

    pub fn describe(&self) -> u64 {
        span(self.program.manifest.as_bytes())
    }

    pub fn field_names(&self) -> u64 {
        span(self.program.field_names.as_bytes())
    }

    pub fn reserve(&mut self, size: usize) -> *mut u8 {
        self.batch = Vec::new(); // free the old buffer first, so that the new one can reuse its memory
        self.batch = vec![0; size];
        self.batch.as_mut_ptr()
    }

    pub fn judge(&mut self) -> u32 {
        let (cursor, rest) = self.batch.split_first_chunk_mut().expect("a batch has a head");
        let (status, output) = (self.program.run)(Batch { cursor, bytes: Bytes(rest) }, &self.program.fields);
        if let Some(output) = &output {
            self.batch[16..HEAD_SIZE].copy_from_slice(&span(output).to_le_bytes());
        }
        self.output = output;
        status
    }
}

fn span(data: &[u8]) -> u64 {
    data.as_ptr() as u64 | (data.len() as u64) << 32
}

fn optional_span(data: Option<&[u8]>) -> u64 {
    data.map_or(u64::from(NIL) << 32, span)
}

/// Hands outputs to the host.
#[derive(Default)]
pub(crate) struct Emitter {
    header_spans: Vec<[u64; 2]>,
}

impl Emitter {
    pub(crate) fn emit(&mut self, input: &Message, output: &Output) {
        self.header_spans.clear();
        self.header_spans
            .extend(output.headers.iter().map(|(key, value)| [span(key), optional_span(value.as_deref())]));
        let flag = |flag, set| if set { flag } else { 0 };
        host::emit(&[
            flag(KEEP_KEY, is_kept(&output.key, input.key))
                | flag(KEEP_VALUE, is_kept(&output.value, input.value))
                | flag(KEEP_HEADERS, output.keep_headers),
            span(output.topic.as_bytes()),
            optional_span(output.key.given()),
            optional_span(output.value.given()),
            self.header_spans.as_ptr() as u64 | (self.header_spans.len() as u64) << 32,
        ]);
    }
}

/// A borrow of the input's whole part is kept too, which saves the host a copy. It can't have changed.
fn is_kept(content: &Content, input: Option<&[u8]>) -> bool {
    matches!(content, Content::Kept) || content.given().zip(input).is_some_and(|(a, b)| std::ptr::eq(a, b))
}

/// The messages of one call, in the layout that the host wrote.
pub(crate) struct Batch<'a> {
    cursor: &'a mut [u8; 4],
    bytes: Bytes<'a>,
}

impl<'a> Batch<'a> {
    pub(crate) fn args(&self) -> &'a [u8] {
        self.bytes.pointed_to(self.bytes.at(8, 8)).unwrap_or_default()
    }

    /// Runs `judge` on each message from the cursor on, until one matches or fails.
    pub(crate) fn judge(self, fields: &[String], mut judge: impl FnMut(&Message) -> Result<Verdict, Error>) -> Outcome {
        let Self { cursor, bytes } = self;
        let (mut headers, mut topic) = (Vec::new(), "");
        for i in u32::from_le_bytes(*cursor)..word(bytes.at(4, 4), 0) {
            let record = bytes.at(HEAD_SIZE + RECORD_SIZE * i as usize, RECORD_SIZE);
            let name = bytes.pointed_to(&record[24..]).unwrap_or_default();
            if !std::ptr::eq(name, topic.as_bytes()) {
                topic = std::str::from_utf8(name).expect("a topic's name is UTF-8");
            }
            let entries = bytes.at(word(record, 48) as usize, HEADER_SIZE * word(record, 52) as usize);
            headers.clear();
            headers.extend(entries.chunks_exact(HEADER_SIZE).map(|entry| Header {
                key: bytes.pointed_to(entry).unwrap_or_default(),
                value: bytes.pointed_to(&entry[8..]),
            }));
            let message = Message {
                topic,
                partition: i32::from_le_bytes(array(record, 20)),
                offset: i64::from_le_bytes(array(record, 0)),
                time: Time { seconds: i64::from_le_bytes(array(record, 8)), nanos: word(record, 16) },
                key: bytes.pointed_to(&record[32..]),
                value: bytes.pointed_to(&record[40..]),
                headers: &headers,
                fields: Fields { declared: Some(fields), ..Fields::default() },
            };
            match judge(&message) {
                Ok(Verdict::NoMatch) => {}
                Ok(Verdict::Match) => return (MATCHED, None),
                Ok(Verdict::MatchWith(payload)) => return (MATCHED, Some(payload)),
                Err(error) => return (FAILED, Some(error.to_string().into())),
            }
            // SAFETY: cursor is a valid reference. The write is volatile because the
            // host reads it while this loop runs, which the compiler can't see.
            unsafe { std::ptr::write_volatile(cursor, (i + 1).to_le_bytes()) };
        }
        (DONE, None)
    }
}

/// The bytes of a batch after its 4-byte cursor. The cursor is kept apart because it
/// is written while messages borrow the rest. Positions still count from the batch's start.
#[derive(Clone, Copy)]
struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    #[inline]
    fn at(self, start: usize, length: usize) -> &'a [u8] {
        // The start of an empty span may be anything.
        if length == 0 { &[] } else { &self.0[start - 4..][..length] }
    }

    #[inline]
    fn pointed_to(self, span: &[u8]) -> Option<&'a [u8]> {
        let length = word(span, 4);
        (length != NIL).then(|| self.at(word(span, 0) as usize, length as usize))
    }
}

#[inline]
fn array<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    *bytes[at..].first_chunk().expect("the host writes whole records")
}

#[inline]
fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(array(bytes, at))
}
