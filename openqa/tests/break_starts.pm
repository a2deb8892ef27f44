# As each stage of a start ends, the call is cancelled or a process is killed. The pod leaves nothing. A running pod keeps its traffic.
use Mojo::Base 'FastIOV::Test', -signatures;
use List::Util 'pairs';
use testapi;

my @STAGES = qw(cni admit virtiofsd template vmm boot setup vf-driver network create start);

# Each victim, and the first stage at whose end it exists.
my @VICTIMS = (caller => 'cni', qemu => 'template', virtiofsd => 'virtiofsd', shim => 'admit', daemon => 'cni', containerd => 'cni');

sub run ($self, @) {
    my ($census, $bystander) = ($self->census, $self->kept('pods')->[0]{ip});
    for my $pair (pairs @VICTIMS) {
        my ($victim, $first) = @{$pair};
        my (@stages, @outcomes) = @STAGES;
        shift @stages while $stages[0] ne $first;
        for my $stage (@stages) {
            push @outcomes, "$stage: " . $self->output_of(<<~"END");
                labtool fault $stage $victim
                ip netns exec peer /var/tmp/busybox ping -c 1 -W 120 $bystander >/dev/null
                END
            $self->expect_census($census, "after the loss of $victim at $stage");
        }
        record_info($victim, join "\n", @outcomes);
    }
    return;
}

1;
