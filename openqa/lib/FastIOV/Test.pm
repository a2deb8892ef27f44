# What every test module shares: commands on the node, and what one module leaves for the next.
package FastIOV::Test;
use Mojo::Base 'basetest', -signatures;
use Carp 'croak';
use FastIOV::Machine qw(peer_mac pod_count port_mac);
use Mojo::File 'path';
use Mojo::JSON qw(decode_json encode_json);
use testapi;

# This bounds every wait, and lets the node's own timeouts come first. It is no measure of speed.
sub patience ($self) { return 700 + 10 * pod_count() }

sub test_flags ($self) { return {fatal => 1} }

sub output_of ($self, $script) { return script_output($script, timeout => $self->patience) =~ s/\r//grx }

sub json_of ($self, $script) { return decode_json($self->output_of($script)) }

sub expect_equal ($self, $what, $got, $want) {
    croak "$what: got '$got', want '$want'" if $got ne $want;
    return;
}

sub expect_text ($self, $what, $text, $part) {
    croak "$what: '$part' is missing from:\n$text" if index($text, $part) < 0;
    return;
}

sub expect_refusal ($self, $preparation, $command, $cause) {
    return $self->expect_text($command, $self->output_of("$preparation\nif $command; then false; fi"), $cause);
}

# A line that wraps would not be recognised in its echo.
sub terminal_settings ($self) { return q{PS1='# '; export TERM=dumb SYSTEMD_PAGER=; stty columns 4096; bind 'set enable-bracketed-paste off'} }

sub await ($self, $text) {
    wait_serial($text, no_regex => !ref $text, timeout => $self->patience) or croak "the console never showed '$text'";
    return;
}

# The serial port's log holds all the job's boots.
sub await_on_serial_port ($self, $text, $times = 1) {
    for (1 .. $self->patience) {
        my @seen = path('serial0')->slurp =~ /\Q$text\E/gx;
        return if @seen >= $times;
        sleep 1;
    }
    croak "the serial port never showed '$text'";
}

# Returns one of lsblk's columns for the disks below a device, or below the root.
sub disks_of ($self, $device, $column) {
    $device = '$(findmnt -nvo SOURCE /)' if $device eq q{/};
    return $self->output_of("lsblk -nrso $column $device | grep . | sort -u");
}

# For a command that does not return.
sub type_line ($self, $command) {
    $self->await('# ');
    type_string("$command\n");
    return;
}

sub log_in ($self) {
    $self->await(qr/root\@fastiov.*\#[ ]/x);
    type_string($self->terminal_settings . "\n");
    return;
}

sub expect_running ($self) {
    return $self->expect_equal('the state of the system', $self->output_of('systemctl is-system-running --wait || systemctl --failed'), 'running');
}

# In a namespace of its own, the peer can reach the node and its pods only over the wire.
sub make_peer ($self) {
    my $mac = peer_mac();
    return $self->output_of(<<~"END");
        link=\$(grep -l $mac /sys/class/net/*/address | cut -d/ -f5)
        ip netns add peer
        ip link set \$link netns peer
        ip -n peer address add 198.18.0.1/16 dev \$link
        ip -n peer link set \$link up
        END
}

# Returns the section of node.toml that puts the node on the peer's network.
sub management ($self) { return "[management]\nports = '" . port_mac() . "'\naddresses = '198.18.200.1/16'\n" }

sub expect_reachable ($self) {
    my $greeting = $self->output_of(q{until ip netns exec peer bash -c 'head -1 </dev/tcp/198.18.200.1/22' 2>/dev/null; do sleep 1; done});
    return $self->expect_text('what the peer gets from port 22', $greeting, 'SSH-2.0');
}

sub await_templates ($self) {
    return $self->output_of(q{while compgen -G '/run/fastiov/templates/wanted/*' || systemctl is-active --quiet fastiov-templates; do sleep 1; done});
}

sub census ($self) { return $self->output_of('bash /run/lab/census.sh') }

# A shim exits a moment after containerd is done with it.
sub expect_census ($self, $want, $when) {
    my ($got, $deadline) = ($self->census, time + 300);
    while ($got ne $want && time < $deadline) {
        sleep 2;
        $got = $self->census;
    }
    return $self->expect_equal("what the node holds $when", $got, $want);
}

sub apply_config ($self, $text) { return $self->output_of("fastiovctl config apply - <<'TOML'\n$text\nTOML") }

# openQA shows the files of ulogs/ with the job.
sub keep ($self, $name, $value) { return path('ulogs')->make_path->child("$name.json")->spew(encode_json($value)) }

sub kept ($self, $name) { return decode_json(path('ulogs', "$name.json")->slurp) }

sub post_fail_hook ($self) {
    return if !testapi::is_serial_terminal();
    # The terminal drops what is typed while it handles the interrupt.
    type_string(q{}, terminate_with => 'ETX');
    my $report = "The node's console does not answer.\n";
    if (wait_serial(qr/\#[ ]\z/x)) {
        type_string("\n");
        $report = script_output(<<~'END', timeout => 120, proceed_on_failure => 1);
            set +e
            fastiovctl status
            fastiovctl timeline
            crictl ps --all
            grep -r '' /run/labtool
            journalctl --priority warning --lines 30 --no-pager
            journalctl --unit containerd --grep 'WARN|ERROR|level=(warn|error)' --lines 30 --no-pager
            END
    }
    path('ulogs')->make_path->child('failure.txt')->spew($report);
    record_info('node', $report);
    return;
}

1;
