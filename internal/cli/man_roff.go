package cli

import "strings"

// roff builds text in the man(7) macros.
type roff struct{ strings.Builder }

// escapeRoff keeps the characters of a command line from becoming typographic ones.
func escapeRoff(text string) string {
	return strings.NewReplacer(`\`, `\e`, "-", `\-`, `"`, `\(dq`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`).Replace(text)
}

func (r *roff) macro(name string, args ...string) {
	r.WriteString("." + name)
	for _, arg := range args {
		r.WriteString(` "` + escapeRoff(arg) + `"`)
	}
	r.WriteString("\n")
}

func (r *roff) line(text string) {
	if strings.HasPrefix(text, ".") {
		r.WriteString(`\&`) // or it would be a macro
	}
	r.WriteString(escapeRoff(text) + "\n")
}

func (r *roff) item(term, text string) {
	r.macro("TP")
	r.macro("B", term)
	r.line(text)
}

// paragraphs fills prose, and leaves indented lines as they are.
func (r *roff) paragraphs(text string) {
	if text == "" {
		return
	}
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		r.macro("PP")
		literal := false
		for line := range strings.SplitSeq(paragraph, "\n") {
			switch indented := strings.HasPrefix(line, " "); {
			case indented && !literal:
				r.macro("nf")
				literal = true
			case !indented && literal:
				r.macro("fi")
				literal = false
			}
			r.line(line)
		}
		if literal {
			r.macro("fi")
		}
	}
}
