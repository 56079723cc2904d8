package weir_test

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// blocks gives the fenced blocks of one kind in the manual's page.
func blocks(kind string) (texts []string) {
	page := string(must(os.ReadFile("../../docs/go.md")))
	for _, match := range regexp.MustCompile("(?s)```"+kind+"\n(.*?)```").FindAllStringSubmatch(page, -1) {
		texts = append(texts, match[1])
	}
	return texts
}

// manualProgram has the page's Go blocks as the body of main.
func manualProgram() string {
	body, imports := strings.Join(blocks("go"), "\n"), ""
	for _, name := range []string{
		"context", "errors", "fmt", "log", "net/http", "net/http/httptest", "time", "google.golang.org/grpc",
		"weir.example/weir", "weir.example/weir/weirgrpc", "weir.example/weir/weirhttp",
	} {
		if strings.Contains(body, path.Base(name)+".") {
			imports += `import "` + name + `"` + "\n"
		}
	}
	return "package main\n" + imports + "func main() {\n" + body + "}\n"
}

func shell(t *testing.T, folder, script string, env ...string) string {
	t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir, command.Env, command.Stderr = folder, append(os.Environ(), env...), t.Output()
	output, err := command.Output()
	ok(t, err)
	return string(output)
}

func TestTheManualInstallsAndRuns(t *testing.T) {
	clone := filepath.Join(t.TempDir(), "weir.git")
	ok(t, os.CopyFS(filepath.Join(clone, "sdk/go"), os.DirFS(".")))
	shell(t, clone, "git init -qb main; git add .; git -c user.name=test -c user.email=test@example.com commit -qm Weir")
	// What the test downloads stays out of the user's module cache, and the dependencies come from that cache.
	cache := strings.TrimSpace(shell(t, ".", "go mod download; go env GOMODCACHE"))
	fromGit := []string{
		"GOMODCACHE=" + t.TempDir(), "GOPROXY=file://" + cache + "/cache/download", "GOSUMDB=off",
		"GOFLAGS=-modcacherw -buildvcs=false",
		// Git reads the URL on the page as that of the clone.
		"GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + filepath.Dir(clone) + "/.insteadOf", "GIT_CONFIG_VALUE_0=https://git.example.com/you/",
	}
	program, want := manualProgram(), ""
	for _, match := range regexp.MustCompile(`// prints: (.*)`).FindAllStringSubmatch(program, -1) {
		want += match[1] + "\n"
	}
	install := func(t *testing.T, commands, program string, env ...string) string {
		folder := t.TempDir()
		ok(t, os.WriteFile(filepath.Join(folder, "main.go"), []byte(program), 0o600))
		shell(t, folder, "go mod init app\n"+strings.ReplaceAll(commands, "/path/to/weir", clone), env...)
		return folder
	}

	t.Run("from a clone", func(t *testing.T) {
		n := startNode(t, blocks("yaml")[0])
		patient := strings.Replace(program, `"127.0.0.1:50051"`, `"`+n.address+`", weir.WithDeadline(time.Minute)`, 1)
		equal(t, shell(t, install(t, blocks("text")[0], patient), "go run ."), want)
	})

	t.Run("from a git URL", func(t *testing.T) {
		folder := install(t, blocks("text")[1], program, fromGit...)
		// It has the files that ran above, so they need not be compiled again.
		got := strings.TrimSpace(shell(t, folder, "go list -deps . >/dev/null; go list -m -f '{{.Dir}}' weir.example/weir", fromGit...))
		contains(t, got, "git.example.com/you/weir.git/sdk/go@v0.0.0-")
		shell(t, ".", `diff -r . "$GOT"`, "GOT="+got)
	})
}
