package secrets

import (
	"net/url"
	"regexp"
	"strings"
)

var (
	// writtenPassword follows "://". It allows the characters that should have been escaped, since the error for such a URL
	// quotes it.
	writtenPassword = regexp.MustCompile(`^([^\s:/@"'\[]*):([^\s"]+)@`)
	// notPassword is a port and a path, or a template's field.
	notPassword = regexp.MustCompile(`^(\d+[/?]|\$?\{|%s$)`)
	parameter   = regexp.MustCompile(`[?&;]([\w-]+)=([^\s&;#"'{$%][^\s&;#"']*)`)
	// connectionString is a value that has nothing but settings, as in `host=db password=abc` or `Server=db;Pwd=abc`.
	connectionString = regexp.MustCompile(`^(\w[\w ]*=(\{[^}]*\}|[^\s;]*)(; ?| |$)){2,}$`)
	settingInString  = regexp.MustCompile(`(\w+)=([^\s;'"{$%][^\s;]*)`)
	// printedPassword passes over a password that is hidden already, as ${NAME} or by Go's own stars.
	printedPassword = regexp.MustCompile(`(://[^\s:/@"'\[]*:)[^\s/"'$*{][^\s/"']*@`)
)

// addURLs records the password of each URL in a text, and the parameters that are named like secrets. It takes a connection
// string for a URL.
func addURLs(text string) {
	if connectionString.MatchString(text) {
		for _, found := range settingInString.FindAllStringSubmatch(text, -1) {
			if isSecretKey(found[1]) {
				add(found[2], Marker, true)
			}
		}
	}
	for _, rest := range strings.Split(text, "://")[1:] {
		if found := writtenPassword.FindStringSubmatch(rest); found != nil && !notPassword.MatchString(found[2]) {
			noteLogin(found[1], found[2])
			addEscaped(found[2])
		}
		address, _, _ := strings.Cut(rest, "\n")
		for _, found := range parameter.FindAllStringSubmatch(address, -1) {
			if isSecretKey(found[1]) {
				addEscaped(found[2])
			}
		}
	}
}

func addEscaped(value string) {
	add(value, Marker, true)
	if plain, err := url.PathUnescape(value); err == nil {
		add(plain, Marker, true)
	}
}
