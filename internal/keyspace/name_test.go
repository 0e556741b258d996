package keyspace

import (
	"encoding/json"
	"testing"
)

func TestNames(t *testing.T) {
	for name, want := range map[Name][2]string{
		"orders:é":    {`orders:é`, `{"db":0,"key":"orders:é"}`},
		"":            {`""`, `{"db":0,"key":""}`},
		"a b":         {`"a b"`, `{"db":0,"key":"a b"}`},
		"\x1b[2J\n":   {`"\x1b[2J\n"`, `{"db":0,"key":"\u001b[2J\n"}`},
		`"quoted"`:    {`"\"quoted\""`, `{"db":0,"key":"\"quoted\""}`},
		"\xff\u202ex": {`"\xff\u202ex"`, `{"db":0,"key":"\"\\xff\\u202ex\"","key_base64":"/+KArng="}`},
	} {
		encoded, err := json.Marshal(NewRef(0, string(name), nil))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "on a terminal and in JSON", [2]string{name.String(), string(encoded)}, want)
	}
}
