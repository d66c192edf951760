package proxy

import (
	"os"
	"path/filepath"
	"testing"

	"gopkg.in/yaml.v3"
)

func TestAPasswordWithoutQuotesArrivesWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "proxy.yaml")
	config := "clusters:\n  main:\n    seed_brokers: [a]\n    sasl:\n      - mechanism: PLAIN\n        password: ${PW}\n"
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, password := range []string{"abc #def", "0123456", "1e5", "null", "true", "a: b", "*a", "two\nlines", ` "a\`} {
		t.Setenv("PW", password)
		fields, _, err := readFields(path)
		if err != nil {
			t.Fatal(err)
		}
		text, _ := yaml.Marshal(fields)
		parsed, err := Spec().ParseYAML(string(text), nil)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := parsed.FieldString(fieldClusters, "main", "sasl", "0", "password"); got != password {
			t.Errorf("%q became %q", password, got)
		}
	}
}
