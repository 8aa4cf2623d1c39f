package threadd

import (
	"encoding/json"
	"strings"
)

// JSONValues encodes each value, for a field of JSON texts such as a filter's Annotations.
func JSONValues(values map[string]any) (map[string]string, error) {
	texts := make(map[string]string, len(values))
	for name, value := range values {
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(value); err != nil {
			return nil, failure("INVALID_INPUT", err, "cannot encode the value of %q: %v", name, err)
		}
		texts[name] = strings.TrimSpace(text.String())
	}
	return texts, nil
}

// decodeValue decodes one of the JSON texts into a pointer, and reports whether there is one.
func decodeValue(texts map[string]string, name string, into any) (bool, error) {
	text, found := texts[name]
	if !found {
		return false, nil
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return true, failure("INVALID_INPUT", err, "cannot decode the value of %q: %v", name, err)
	}
	return true, nil
}
