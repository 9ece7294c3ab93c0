# Bash completion for nputune, as `nputune --bash-completion` prints it.

_nputune() {
    # A value is a kind (words, files, folders or options), and then any words to offer.
    local -a commands words
    local -A options values
@COMMANDS@

    # COMP_WORDS is also split at ':', '=' and '@', which values hold.
    local line=${COMP_LINE:0:COMP_POINT}
    # shellcheck disable=SC2162 # a backslash keeps a space in its word
    read -a words <<<"$line"
    [[ $line != *[^\\][[:blank:]] ]] || words+=("")
    local command=${words[1]:-?} previous=${words[-2]} current=${words[-1]} kind offered
    if [[ $current == --*=* ]]; then
        previous=${current%%=*} current=${current#*=}
    fi

    COMPREPLY=()
    if ((${#words[@]} == 2)); then
        offered="${commands[*]} help"
        [[ $current != -* ]] || offered="--help --version --man-page --bash-completion"
    elif [[ $command == help && ${#words[@]} == 3 ]]; then
        offered=${commands[*]}
    elif [[ " ${commands[*]} " != *" $command "* ]]; then
        return
    elif [[ $previous == --* && ${values[$command$previous]-} ]]; then
        read -r kind offered <<<"${values[$command$previous]}"
    elif [[ $current == -* || ${values[$command]} == options ]]; then
        offered=${options[$command]}
    else
        kind=${values[$command]}
    fi

    # The shell replaces only $2, the end of the current word.
    local word lead=${current%"$2"}
    for word in ${offered-}; do
        [[ $word != "$current"* ]] || COMPREPLY+=("${word#"$lead"}")
    done
    if [[ ${kind-} == folders ]]; then
        compopt -o dirnames
    elif [[ ${kind-} == files && ${#COMPREPLY[@]} == 0 ]]; then
        compopt -o default
    elif [[ ${kind-} == files ]]; then
        compopt -o filenames
        mapfile -t -O ${#COMPREPLY[@]} COMPREPLY < <(compgen -f -- "$2")
    fi
}

complete -F _nputune nputune
