package lines_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/waybill-go/waybill/internal/lines"
	"github.com/waybill-go/waybill/test/expect"
)

func read(r io.Reader) (got []string, err error) {
	err = lines.Each(r, func(number int, line []byte) error {
		got = append(got, fmt.Sprintf("%d:%s", number, line))
		return nil
	})
	return got, err
}

func TestEveryWayToSaveGivesTheSameLines(t *testing.T) {
	for _, text := range []string{
		"a\n\nb\n", "a\r\n\r\nb", "a\r\rb\r", "\xef\xbb\xbfa\n \nb",
		"\xff\xfea\x00\r\x00\n\x00\n\x00b\x00", "\xfe\xff\x00a\x00\n\x00\n\x00b",
	} {
		for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			expect.Equal(t, expect.Must(read(r))(t), []string{"1:a", "3:b"})
		}
	}
}

func TestALineCutOffByAnErrorIsNoLine(t *testing.T) {
	got, err := read(io.MultiReader(strings.NewReader("whole\nhal"), iotest.ErrReader(io.ErrClosedPipe)))
	expect.Is(t, err, io.ErrClosedPipe)
	expect.Equal(t, got, []string{"1:whole"})
}

func TestAShortFirstLineDoesNotWaitForMore(t *testing.T) {
	r, w := io.Pipe()
	defer w.Close()
	ended := expect.Go(func() error { return lines.Each(r, func(int, []byte) error { return io.ErrShortWrite }) })
	expect.Must(io.WriteString(w, "a\n"))(t)
	expect.Is(t, expect.Receive(t, ended), io.ErrShortWrite)
}

func TestEndlessInputIsRefused(t *testing.T) {
	if _, err := os.Stat("/dev/zero"); err != nil {
		t.Skip(err)
	}
	_, err := lines.ReadFile("/dev/zero")
	expect.Says(t, err, "/dev/zero is longer than 8 MiB")
	zeros := expect.Must(os.Open("/dev/zero"))(t)
	defer zeros.Close()
	_, err = read(io.MultiReader(strings.NewReader("a\n"), zeros))
	expect.Says(t, err, "line 2: the line is longer than 128 MiB")
}

func FuzzEach(f *testing.F) {
	f.Add("a\r\n\r\r\nb\n\rc" + strings.Repeat("d", 600) + "\r")
	f.Fuzz(func(t *testing.T, text string) {
		text = "first" + text // so that it has no byte-order mark
		var want []string
		for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
			if strings.TrimSpace(line) != "" {
				want = append(want, fmt.Sprintf("%d:%s", i+1, line))
			}
		}
		expect.Equal(t, expect.Must(read(strings.NewReader(text)))(t), want)
		expect.Equal(t, expect.Must(read(iotest.OneByteReader(strings.NewReader(text))))(t), want)
	})
}
