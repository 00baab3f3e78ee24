# Sums up "gcov --stdout", whose lines are COUNT:NUMBER:TEXT. A header's line
# comes once for each file that includes it, and has run if any of them ran it.

BEGIN { FS = ":" }

$3 == "Source" && $2 == 0 { file = $4 }

file ~ /^src\// && $1 ~ /[0-9#]/ && $2 > 0 {
	number = $2 + 0
	ran[file, number] += ($1 !~ /#/)
	if (number > last_line[file])
		last_line[file] = number
}

function summary(name, covered, lines) {
	return sprintf("%-36s %5.1f%% of %5d", name, 100 * covered / lines, lines)
}

END {
	for (file in last_line) {
		lines = covered = in_gap = 0
		gaps = ""
		for (number = 1; number <= last_line[file]; number++) {
			if (!((file, number) in ran))
				continue
			lines++
			if (ran[file, number]) {
				covered++
				in_gap = 0
			} else if (in_gap++) {
				sub(/(-[0-9]+)?$/, "-" number, gaps)
			} else {
				gaps = gaps " " number
			}
		}
		print summary(file, covered, lines) (gaps ? "  not run:" gaps : "") | "sort"
		all_lines += lines
		all_covered += covered
	}
	close("sort")
	if (!all_lines) {
		print "gcov found no lines" >"/dev/stderr"
		exit 1
	}
	print summary("total", all_covered, all_lines)
}
