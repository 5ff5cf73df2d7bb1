# Completes perch in fish. The words come from `perch complete`.

function __perch_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l lines (perch complete -- $words[2..] "$current" 2>/dev/null)
    switch "$lines[1]"
        case :files
            __fish_complete_path "$current"
        case :directories
            __fish_complete_directories "$current"
        case :command
            __fish_complete_command
        case '*'
            string join \n -- $lines
    end
end

complete -c perch -f -a '(__perch_complete)'
