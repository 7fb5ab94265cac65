package nccllog

import (
	"encoding/json"
	"slices"
	"strings"
)

// maxPrefixFields is how many words a log collector may put before a line.
const maxPrefixFields = 32

// afterPrefix finds a line of nccl-tests behind a prefix of any form, by how that line
// starts. It returns nil if there is none.
func afterPrefix(text string) (rest []string, isRow bool) {
	fields := strings.Fields(text)
	for i := range min(len(fields), maxPrefixFields) {
		rest := fields[i:]
		if len(rest) >= 3 && elementBytes(dtypeNamed(rest[2])) > 0 && isCount(rest[1]) {
			// A size fills its column from 100 GB, and a collector may drop the padding.
			rest[0] = rest[0][len(strings.TrimRight(rest[0], "0123456789")):]
			if isCount(rest[0]) {
				return rest, true
			}
			return nil, false
		}
		commented := i > 0 && strings.HasSuffix(fields[i-1], "#")
		switch rest[0] {
		case "tsbench", "The":
			if commented {
				return rest, false
			}
		case "nccl-tests", "rccl-tests", "out-of-place", "in-place":
			if commented || slices.Equal(rest, []string{"out-of-place", "in-place"}) {
				return rest, false
			}
		case "Collective", "nThread", "Reducing", "Rank", "size", "(B)", "Out":
			if commented || !slices.Contains(rest, "#") {
				return rest, false
			}
		}
	}
	return nil, false
}

// unwrap returns the message of a line that a collector stored as JSON, or else the line.
func unwrap(line string) string {
	var record struct{ Log, Message, Msg, TextPayload string }
	if !strings.HasPrefix(line, "{") || json.Unmarshal([]byte(line), &record) != nil {
		return line
	}
	return strings.TrimRight(record.Log+record.Message+record.Msg+record.TextPayload, "\r\n")
}
