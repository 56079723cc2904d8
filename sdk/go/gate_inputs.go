package weir

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode/utf8"
)

// inputs gives what the policies read, as valid UTF-8, and its size.
func (r *GateRequest) inputs(rules *rules) (map[string]string, int) {
	path, _, _ := strings.Cut(r.Path, "?")
	inputs := map[string]string{":method": latin1(r.Method), ":path": escapeBytes(path)}
	set := func(name, value string) {
		if value != "" {
			inputs[name] = value
		}
	}
	set(":address", latin1(r.Address))
	set(":tenant", shorten(asText(r.Tenant)))
	set(":priority", r.Priority)
	if r.GRPC {
		inputs[":grpc"] = "1"
	}
	if r.User != nil {
		inputs[":user"] = asText(*r.User)
	}
	if r.APIKey != nil {
		inputs[":api-key"] = asText(*r.APIKey)
	}
	for _, name := range rules.headers {
		if r.Header == nil {
			break
		}
		if values := r.Header(name); len(values) > 0 {
			// A handler knows the sender by the first. If a second changed the key, each request could have a new one.
			if !rules.listHeaders[name] {
				values = values[:1]
			}
			inputs[name] = latin1(strings.Join(values, ", "))
		}
	}
	size := 0
	for name, value := range inputs {
		size += len(name) + len(value)
	}
	return inputs, size
}

// latin1 reads each byte as one character, as Node reads a header. So a sender has one key in every SDK.
func latin1(text string) string {
	return replaceHighBytes(text, func(out *strings.Builder, b byte) { out.WriteRune(rune(b)) })
}

func escapeBytes(path string) string {
	return replaceHighBytes(path, func(out *strings.Builder, b byte) { fmt.Fprintf(out, "%%%02X", b) })
}

func replaceHighBytes(text string, write func(*strings.Builder, byte)) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return text
	}
	var out strings.Builder
	for _, b := range []byte(text) {
		if b < utf8.RuneSelf {
			out.WriteByte(b)
		} else {
			write(&out, b)
		}
	}
	return out.String()
}

// asText is for what the application gives, which may have come from a visitor.
func asText(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return latin1(text)
}

func shorten(text string) string {
	if checkText("", text) == nil {
		return text
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text)))
}
