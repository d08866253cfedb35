use std::{borrow::Cow, fmt, ops::Deref};

/// A message to send. It may borrow from the input and from the arguments.
///
/// Start with [`Output::new`], [`Output::copy`] or [`Output::tombstone`]. Each has the input's
/// key, which keeps an order's events in order, and goes to the pipe's own topic.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Output<'a> {
    /// A topic that the host allows, or empty for the pipe's own.
    pub topic: Cow<'a, str>,
    /// The key.
    pub key: Content<'a>,
    /// The value; [`Content::Absent`] is a tombstone.
    pub value: Content<'a>,
    /// Whether the input's headers come before `headers`.
    pub keep_headers: bool,
    /// Names and values of further headers.
    pub headers: Vec<(Bytes<'a>, Option<Bytes<'a>>)>,
}

/// The key or the value of an [`Output`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Content<'a> {
    /// The same as the input's, even if that was omitted. The host fills it in.
    Kept,
    /// None, which differs from empty.
    Absent,
    /// These bytes.
    Given(Bytes<'a>),
}

impl<'a> Output<'a> {
    /// An output with this value, and no headers.
    pub fn new(value: impl Into<Bytes<'a>>) -> Self {
        Self::tombstone().with_value(value)
    }

    /// An output with the input's key, value and headers, even those that were omitted.
    pub fn copy() -> Self {
        Self { value: Content::Kept, ..Self::tombstone() }.with_input_headers()
    }

    /// An output with no value, and no headers.
    pub fn tombstone() -> Self {
        Self { topic: "".into(), key: Content::Kept, value: Content::Absent, keep_headers: false, headers: Vec::new() }
    }

    /// Sends it to a topic that the host allows.
    pub fn with_topic(self, topic: impl Into<Cow<'a, str>>) -> Self {
        Self { topic: topic.into(), ..self }
    }

    /// Replaces the key.
    pub fn with_key(self, key: impl Into<Bytes<'a>>) -> Self {
        Self { key: Content::Given(key.into()), ..self }
    }

    /// Sends it with no key.
    pub fn without_key(self) -> Self {
        Self { key: Content::Absent, ..self }
    }

    /// Replaces the value.
    pub fn with_value(self, value: impl Into<Bytes<'a>>) -> Self {
        Self { value: Content::Given(value.into()), ..self }
    }

    /// Puts the input's headers before its own.
    pub fn with_input_headers(self) -> Self {
        Self { keep_headers: true, ..self }
    }

    /// Adds a header.
    pub fn with_header(mut self, key: impl Into<Bytes<'a>>, value: impl Into<Bytes<'a>>) -> Self {
        self.headers.push((key.into(), Some(value.into())));
        self
    }
}

impl Content<'_> {
    /// Returns the bytes, if they are [`Content::Given`].
    pub fn given(&self) -> Option<&[u8]> {
        match self {
            Self::Given(bytes) => Some(bytes),
            Self::Kept | Self::Absent => None,
        }
    }
}

/// Bytes that are borrowed or owned. `.into()` makes them from a string, a slice or a vector
/// without copying, and a failed assertion shows them as text.
#[derive(Clone, PartialEq, Eq)]
pub struct Bytes<'a>(Cow<'a, [u8]>);

impl Deref for Bytes<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Bytes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "b\"{}\"", self.escape_ascii())
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Bytes<'a> {
    fn from(bytes: &'a T) -> Self {
        Self(bytes.as_ref().into())
    }
}

impl From<Vec<u8>> for Bytes<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl From<String> for Bytes<'_> {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}
