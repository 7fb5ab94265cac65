// Package sheet undoes what spreadsheets, editors and Windows do to delimited
// text: encodings, line ends, separators and the spelling of values.
//
// Its errors give the cause alone. Callers add the file and line.
package sheet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/docker/go-units"
)

// ErrNotText is the cause for a file that holds something other than text.
var ErrNotText = errors.New("this is not text")

// ReadFile returns a file's text as Decode does, or refuses a file over limit
// bytes. It reads pipes too.
func ReadFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer file.Close()
	tooLarge := fmt.Errorf("the file is over the limit of %s", units.BytesSize(float64(limit)))
	var buf bytes.Buffer
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		if info.Size() > limit {
			return nil, tooLarge
		}
		buf.Grow(int(info.Size()) + bytes.MinRead)
	}
	if n, err := buf.ReadFrom(io.LimitReader(file, limit+1)); err != nil {
		return nil, withoutPath(err)
	} else if n > limit {
		return nil, tooLarge
	}
	return Decode(buf.Bytes())
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// Decode turns UTF-8, UTF-16 or Windows-1252 into UTF-8 with no byte order mark
// and with "\n" for line ends.
func Decode(data []byte) ([]byte, error) {
	starts := func(prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }
	switch {
	case starts("PK\x03\x04"), starts("\xD0\xCF\x11\xE0"):
		return nil, fmt.Errorf("%w but a workbook or zip archive: save it as CSV", ErrNotText)
	case starts("\x1F\x8B"):
		return nil, fmt.Errorf("%w but compressed with gzip: unpack it first", ErrNotText)
	case starts("\xFF\xFE"), len(data) >= 4 && data[0] != 0 && data[1] == 0 && data[3] == 0:
		data = []byte(FromUTF16(data, binary.LittleEndian))
	case starts("\xFE\xFF"), len(data) >= 4 && data[0] == 0 && data[1] != 0 && data[2] == 0:
		data = []byte(FromUTF16(data, binary.BigEndian))
	}
	for starts("\uFEFF") {
		data = data[len("\uFEFF"):]
	}
	if !utf8.Valid(data) {
		data = fromWindows1252(data)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, fmt.Errorf("%w: it has NUL bytes", ErrNotText)
	}
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	return bytes.TrimSuffix(data, []byte("\x1A")), nil // DOS's end-of-file mark
}

// FromUTF16 keeps any byte order mark, and drops an odd last byte.
func FromUTF16(data []byte, order binary.ByteOrder) string {
	codes := make([]uint16, len(data)/2)
	for i := range codes {
		codes[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(codes))
}

// fromWindows1252 converts only the bytes that are not UTF-8 already, since
// appending to a re-saved file mixes the two.
func fromWindows1252(data []byte) []byte {
	high := []rune("€\uFFFD‚ƒ„…†‡ˆ‰Š‹Œ\uFFFDŽ\uFFFD\uFFFD‘’“”•–—˜™š›œ\uFFFDžŸ") // 0x80 to 0x9F
	out := make([]byte, 0, len(data))
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if r == utf8.RuneError && size == 1 {
			if r = rune(data[0]); r < 0xA0 {
				r = high[r-0x80]
			}
		}
		out, data = utf8.AppendRune(out, r), data[size:]
	}
	return out
}
